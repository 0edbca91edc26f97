"""Several processes of the target on one directory, of which only one moves at a time.

A schedule is a list of turns. `{"who": 0, "steps": 3}` lets the first process take three steps, and pauses it
before the next; starting a request is a step too. Without `steps` it runs until it has finished, is blocked,
or has taken `at_most`. After the last turn the processes take such turns in a ring.

Looks are not steps, but `"looks": 2` pauses the process sooner: after its steps and two more looks at shared files.
With `"flocks": true`, each `flock` counts as a look too.

The turns that were really taken are written back into the trial's step, so a saved failure does not depend on
telling again when a process is blocked.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, dropwhile, product
from math import inf
from os.path import dirname
from string import ascii_uppercase
from typing import Any, Literal, NamedTuple

from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Trial
from buscheck.stepping.actor import QUICK_TO_JUDGE, SLOW_TO_JUDGE, Actor, Request, Scope
from buscheck.stepping.calls import Call
from buscheck.stepping.faults import Stepped, tell
from busspec.harness import Reply

LOST = "schedules lost"
MAX_PROCESSES = 8
LONGEST_TURN = 500
"""A process may poll for a lock with steps that change files."""
LONGEST_NAP = 60
"""The most glances that are added for a target that sleeps by itself."""

Turn = dict[str, Any]


@dataclass
class Operation:
    """A request, with its start and end on the race's own clock."""

    who: int
    request: Request
    start: int
    end: int = 0
    reply: Reply = field(init=False)


Script = Callable[[Sequence[Operation]], Request | None]
"""A process's next request, given its finished ones."""


class Race:
    def __init__(
        self,
        trial: Trial,
        scope: Scope,
        scripts: Sequence[Script],
        after_step: Callable[[int, Call], object] = lambda who, call: None,
    ) -> None:
        """`after_step` is called once a shared step has run, while every process stands still."""
        if len(scripts) > MAX_PROCESSES:
            raise ValueError(f"a race has at most {MAX_PROCESSES} processes")
        self.history: list[Operation] = []
        self.turns: list[list[Call | None]] = []
        """The steps of each turn. None stands for the start of a request."""
        self._trial, self._scope, self._scripts, self._after_step = trial, scope, scripts, after_step
        self.looks: list[tuple[Turn, Call]] = []
        """Each look that was shown, with a turn that would have paused before it."""
        self.was_lost = False
        """Whether a turn ended before its pause, so that this was not the schedule that was asked for."""
        self._actors: list[Actor] = []
        self.running: dict[int, Operation] = {}
        self._unfinished = set(range(len(scripts)))
        self._clock = count(1)
        self.taken: list[Turn] = []

    def run(self, turns: Sequence[Turn]) -> None:
        looking = {turn["who"] for turn in turns if "looks" in turn}
        flocking = {turn["who"] for turn in turns if turn.get("flocks")}
        self._actors = [
            Actor.hire(self._trial, self._scope, looks=who in looking, flocks=who in flocking)
            for who in range(len(self._scripts))
        ]
        self._trial.restate({**self._trial.steps[-1], "turns": self.taken})
        self._trial.say(f"{len(self._actors)} processes run, one step at a time:")
        self._trial.tally("schedules")
        self.take_turns(turns)

    def take_turns(self, turns: Iterable[Turn]) -> None:
        who = -1
        for turn in turns:
            who = turn["who"]
            self._take(who, turn["steps"] if "steps" in turn else turn.get("at_most", LONGEST_TURN), turn)
        while self._unfinished:
            who = (who + 1) % len(self._actors)
            self._take(who, LONGEST_TURN, {})

    def _take(self, who: int, limit: int, asked: Turn) -> None:
        if who not in self._unfinished:
            return
        steps: list[Call | None] = []
        of_looks: Turn = {key: asked[key] for key in ("looks", "flocks") if key in asked}
        turn: Turn = {"who": who, "steps": 0, **of_looks}
        self.turns.append(steps)
        self.taken.append(turn)
        last = None
        while True:
            may_block = "steps" not in asked or (asked.get("blocks") and len(steps) == limit)
            looks = asked.get("looks") if len(steps) == limit else None
            upcoming = self._settle(who, last, QUICK_TO_JUDGE if may_block else SLOW_TO_JUDGE, looks)
            for index, look in enumerate(self._actors[who].looked if "looks" in asked else ()):
                self.looks.append(({"who": who, "steps": len(steps), **of_looks, "looks": index}, look))
            if upcoming is None:
                break
            if len(steps) == limit:
                if isinstance(upcoming, Call) and steps:
                    self._note(who, f"  paused before {upcoming}")
                break
            last = self._step(who, upcoming)
            steps.append(last)
            turn["steps"] = len(steps)
        self.was_lost |= upcoming is None and "steps" in asked
        if upcoming is None and who in self.running:
            turn["blocks"] = True
            if steps:
                self._note(who, "  blocked")

    def _settle(self, who: int, last: Call | None, glances: int, looks: int | None) -> Call | Request | None:
        """What it would do next. None if it is blocked or has finished."""
        actor = self._actors[who]
        if who in self.running:
            event = self._next_event(actor, glances, looks)
            if last and self._scope.is_shared(last):
                self._after_step(who, last)
            if not isinstance(event, Reply):
                return event
            operation = self.running.pop(who)
            operation.reply, operation.end = event, next(self._clock)
            self._note(who, f"answers {event}".replace(f"{self._scope.root}/", ""))
        request = (
            self._scripts[who]([each for each in self.history if each.who == who]) if actor.alive else None
        )
        if request is None:
            self._unfinished.remove(who)
        return request

    def _next_event(self, actor: Actor, glances: int, looks: int | None) -> Call | Reply | None:
        """Sleeping on a timer looks like waiting for a lock, so a target's own naps are measured and allowed for."""
        naps, driver = self._trial.connection.naps, self._trial.driver.name
        if len(self.running) > 1:
            return actor.settle(glances + min(2 * naps.get(driver, 0), LONGEST_NAP), looks)
        event = actor.settle(inf, looks)  # nobody else is at work, so it cannot be blocked
        naps[driver] = max(naps.get(driver, 0), actor.slept)
        return event

    def _step(self, who: int, upcoming: Call | Request) -> Call | None:
        if isinstance(upcoming, Request):
            self.running[who] = Operation(who, upcoming, next(self._clock))
            self.history.append(self.running[who])
            self._note(who, upcoming.words)
            self._actors[who].begin(upcoming)
            return None
        if self._scope.is_shared(upcoming):
            self._note(who, f"  {upcoming}")
        self._actors[who].proceed()
        return upcoming

    def _note(self, who: int, what: str) -> None:
        tell(self._trial, name(who), what)


def name(who: int) -> str:
    return ascii_uppercase[who]


def once(request: Request) -> Script:
    return lambda done: None if done else request


class Pair(NamedTuple):
    """Two requests run at once, in these turns."""

    turns: Sequence[Turn] = []
    op: Literal["race"] = "race"


class Racing(Stepped):
    race: Race | None = None

    def run_pair(
        self, turns: Sequence[Turn], *requests: Request, after_step: Callable[[], object] = lambda: None
    ) -> list[Reply]:
        self.race = Race(self.trial, self.scope, list(map(once, requests)), lambda who, call: after_step())
        self.race.run(turns)
        return [each.reply for each in sorted(self.race.history, key=lambda each: each.who)]


def with_two_pauses(
    explorer: Explorer,
    before: Sequence[Step],
    step: Step,
    *,
    first_at: Callable[[Call], bool] = lambda call: True,
    both_at: Callable[[Call], bool] = lambda call: True,
    is_locking: Callable[[Call], bool] = lambda call: False,
    alike: bool = False,
) -> None:
    """Play every schedule of a pair in which each is paused at most once, before a shared step.

    `first_at` chooses the steps for the first pause, and `both_at` those for schedules with two. Those leave out the
    steps that `is_locking` picks, where the other never touches that lock. `alike` says that the two do the same, so
    it does not matter which goes first.
    """
    touched: list[set[str]] = [set(), set()]

    def pauses(*turns: Turn) -> Iterator[tuple[int, Call]]:
        """Play these turns, and give the places at which the last could have been paused."""
        driver = _play(explorer, before, step, turns)
        for turn, steps in zip(driver.race.taken, driver.race.turns, strict=True) if driver.race else ():
            touched[turn["who"]] |= {call.changed for call in steps if call}
        taken = driver.race.turns[len(turns) - 1 : len(turns)] if driver.race else []
        for steps in taken:
            yield from ((at, call) for at, call in enumerate(steps) if call and driver.scope.is_shared(call))

    def is_worth_two(call: Call, other: int) -> bool:
        return both_at(call) and (not is_locking(call) or call.changed in touched[other])

    for first, second in [(0, 1), (1, 0)][: 1 if alike else 2]:
        for at, call in pauses({"who": first}):
            paused = {"who": first, "steps": at}
            for other_at, other in pauses(paused, {"who": second}) if first_at(call) else ():
                if is_worth_two(call, second) and is_worth_two(other, first):
                    _play(explorer, before, step, [paused, {"who": second, "steps": other_at}])


def before_each_look(
    explorer: Explorer,
    before: Sequence[Step],
    step: Step,
    *,
    at: Callable[[Call], bool] = lambda call: True,
    alike: bool = False,
) -> None:
    """Pause each of a pair before a look, while the other runs. Most real races are a look and then an act.

    A look at what the other does not change gives the same answer on either side of a pause, so it gets none.
    """
    sides = [0] if alike else [0, 1]
    alone = [_play(explorer, before, step, [{"who": who, "looks": -1}]).race for who in sides]
    for who, mine, theirs in zip(sides, alone, reversed(alone), strict=True):
        if mine is None or theirs is None or not theirs.turns:
            continue
        changes = [call for call in theirs.turns[0] if call]
        folders = {dirname(path) for call in changes for path in (call.path, call.destination) if path}
        # Names differ from one trial to the next, so changes are compared by their folders.
        pauses = [
            turn
            for turn, look in mine.looks
            if (look.path if look.kind == "list" else dirname(look.path)) in folders and at(look)
        ]
        for turn in pauses:
            _play(explorer, before, step, [turn, {"who": 1 - who}])


def on_the_way_to_a_lock(
    explorer: Explorer,
    before: Sequence[Step],
    step: Step,
    *,
    is_at_lock: Callable[[Call], bool],
    at_every_step: bool = False,
) -> None:
    """Pause the first between seeing a lock and changing it, and let it go on while the second holds that lock.

    A pause before the change comes too late if the first is by then inside a guard of its own, such as `flock` or a
    name among its scratch files. So it is paused before every look, `flock` and step on the way, shared or not. The
    second stops before the work that the lock guards, or with `at_every_step` before each shared step up to that.
    """
    first = _play(explorer, before, step, [{"who": 0, "looks": -1, "flocks": True}])
    second = _play(explorer, before, step, [{"who": 1}])
    if not (first.race and first.race.turns and second.race and second.race.turns):
        return
    mine, theirs, is_shared = first.race.turns[0], second.race.turns[0], first.scope.is_shared
    change = next((at for at, call in enumerate(mine) if call and is_at_lock(call)), 0)
    looks = list(dropwhile(lambda each: not is_at_lock(each[1]), first.race.looks))
    pauses = [turn for turn, _ in looks if turn["steps"] <= change]
    if not pauses:
        return
    pauses = [*pauses[1:], *({"who": 0, "steps": at} for at in range(pauses[0]["steps"], change + 1))]
    shared = [(at, call) for at, call in enumerate(theirs) if call and is_shared(call)]
    from_the_lock = list(dropwhile(lambda each: not is_at_lock(each[1]), shared))
    work = next((at for at, call in from_the_lock if not is_at_lock(call)), 0)
    stops = [at for at, _ in from_the_lock if at == work or (at_every_step and at < work)]
    for pause, stop in product(pauses, stops):
        _play(explorer, before, step, [pause, {"who": 1, "at_most": stop}])  # the guard may block it sooner


def _play(explorer: Explorer, before: Sequence[Step], step: Step, turns: Sequence[Turn]) -> Racing:
    """A schedule that was lost is played once more, and counted if it is lost again."""
    for _ in range(2):
        driver = explorer.play([*before, {**step, "turns": list(turns)}]).driver
        assert isinstance(driver, Racing)
        if not (driver.race and driver.race.was_lost) or driver.trial.outcome.failures:
            return driver
    explorer.outcome.figures[LOST] = explorer.outcome.figures.get(LOST, 0) + 1
    assert isinstance(driver, Racing)
    return driver
