"""The states, requests and schedules that the queue's crash and race checks play."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice

from buscheck.agentbus.queue.crashes.driver import SteppedDriver
from buscheck.agentbus.queue.crashes.steps import AGENTS, Lock, Message, NewBus
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.profile import Check
from buscheck.engine.typed_steps import script
from buscheck.stepping import faults, race
from buscheck.stepping.calls import Call
from busspec.agentbus.queue import durability, invariants, layout, locks, racing, registry
from busspec.rules import Rule

BUS, WAITING, UNREADABLE = script(NewBus(), Message("waiting"), Message("unreadable"))
CLAIMED, EXPIRED = script(Message("claimed"), Message("expired"))
QUEUE_LOCK, DEDUPE_LOCK, CONFIG_LOCK = script(Lock("queue"), Lock("dedupe"), Lock("config"))
UNRECORDED: Step = {"key": "k", "recorded": False}

# A request's fields. `stepping` adds the op, and the place or the turns.
SEND, WAIT, COMPLETE, RECOVER, STATE, INIT, STATUS, CLEAN = (
    dict[str, object](verb=verb)
    for verb in ("send", "wait", "complete", "recover", "state", "init", "status", "clean")
)
KEYED = {**SEND, "key": "k"}
ADD: Step = {"verb": "agent-add", "agent": "third"}
ADD_ANOTHER = {**ADD, "agent": "fourth"}

# Crashes.

Case = tuple[Sequence[Step], Step]
CASES: dict[str, list[Case]] = {
    "send": [([BUS], SEND), ([BUS], KEYED), ([BUS, CLAIMED | UNRECORDED], KEYED)],
    "claim": [([BUS, WAITING], WAIT), ([BUS, UNREADABLE, WAITING], WAIT)],
    "settle": [([BUS, CLAIMED], COMPLETE), ([BUS, EXPIRED], RECOVER), ([BUS], STATE)],
    "setup": [([], INIT), ([BUS, WAITING], ADD), ([BUS, WAITING], CLEAN)],
}
AT_ANY_INSTANT = (invariants.PUBLISHED_WHOLE, invariants.ONE_STAGE)
AFTER_A_CRASH = (
    *AT_ANY_INSTANT,
    *(durability.HARMLESS, durability.RESUMES, durability.SIDECARS, durability.HONEST, durability.EXPLAINED),
)


def _crash(cases: Sequence[Case], explorer: Explorer) -> None:
    for before, request in cases:
        faults.at_every_step(explorer, before, request, (*faults.KILLS, *faults.ERRORS, faults.SHORT))


def _crash_from_generated_states(explorer: Explorer) -> None:
    from buscheck.agentbus.queue.crashes.starts import StartingStates
    from buscheck.engine.search import Dealer

    cases: list[Case] = [([], KEYED), ([WAITING], WAIT), ([EXPIRED], RECOVER), ([CLAIMED], COMPLETE)]
    cases += [([], SEND), ([], ADD)]
    explorer.random.shuffle(cases)
    dealer = Dealer(explorer, StartingStates)
    for needs, request in islice(cycle(cases), explorer.budget(1, 3, 120)):
        faults.at_every_step(explorer, [*dealer.play(5).steps, *needs], request)


def _power(explorer: Explorer) -> None:
    for before, request in (case for cases in CASES.values() for case in cases if case[1] is not CLEAN):
        explorer.play([*before, {**request, "op": "power-cut"}])
    explorer.play([{**SEND, "op": "power-cut"}])


def _hurry(explorer: Explorer) -> None:
    """Recover straight after a kill. A target that waits for the lock takes ten seconds, so this is tried once."""
    counted = explorer.play([BUS, WAITING, {**WAIT, "op": faults.COUNT}]).driver
    assert isinstance(counted, SteppedDriver)
    for at in counted.striking.locked_at[:1]:
        explorer.play([BUS, WAITING, {**WAIT, "op": "kill-and-hurry", "at": at}])


# Races. Each pair has the state that it starts from, and the least budget at which it gets two pauses.

QUICK, DEFAULT, DEEP = range(3)
Pair = tuple[Sequence[Step], Step, Step, int]
PAIRS: dict[str, tuple[Sequence[Rule], list[Pair]]] = {
    "keys": (
        [racing.ONCE_IN_RACE],
        [
            ([BUS], KEYED, KEYED, QUICK),
            ([BUS, DEDUPE_LOCK], KEYED, KEYED, QUICK),
            ([BUS, EXPIRED | {"key": "k"}], KEYED, RECOVER, QUICK),
            ([BUS, WAITING | UNRECORDED], KEYED, WAIT, DEFAULT),
            ([BUS, CLAIMED | UNRECORDED], KEYED, COMPLETE, QUICK),
            ([BUS, DEDUPE_LOCK | {"owned": False}], KEYED, RECOVER, DEFAULT),
        ],
    ),
    "claims": (
        [racing.EXCLUSIVE],
        [
            ([BUS, WAITING], WAIT, WAIT, QUICK),
            ([BUS, WAITING, WAITING, QUEUE_LOCK], WAIT, WAIT, QUICK),
            ([BUS, UNREADABLE, WAITING, QUEUE_LOCK | {"owned": False}], WAIT, WAIT, DEFAULT),
            ([BUS], SEND, WAIT, QUICK),
            ([BUS], SEND, SEND, QUICK),
        ],
    ),
    "recovery": (
        [racing.EXCLUSIVE],
        [
            ([BUS, EXPIRED], COMPLETE, RECOVER, QUICK),
            ([BUS, CLAIMED], COMPLETE, COMPLETE, QUICK),
            ([BUS, EXPIRED], RECOVER, RECOVER, DEFAULT),
            ([BUS, EXPIRED, WAITING], WAIT, RECOVER, DEFAULT),
            ([BUS, EXPIRED, QUEUE_LOCK], WAIT, RECOVER, DEEP),
        ],
    ),
    "registry": (
        [registry.LASTS],
        [
            ([], STATUS, ADD, DEFAULT),
            ([], SEND, SEND, DEEP),
            ([BUS], ADD, ADD_ANOTHER, DEFAULT),
            ([BUS], ADD, ADD, DEEP),
            ([BUS, CONFIG_LOCK], ADD, ADD_ANOTHER, DEEP),
            ([BUS], STATE, STATE, QUICK),
        ],
    ),
}
IN_ANY_RACE = (*AT_ANY_INSTANT, locks.EXCLUSIVE, locks.OWNED, racing.LINEARIZABLE, racing.UNDISTURBED)


def _pairs(pairs: Sequence[Pair], explorer: Explorer) -> None:
    budget = explorer.budget(QUICK, DEFAULT, DEEP)

    def first_at(call: Call) -> bool:
        return budget > QUICK or not _sets_up(call) or call.path.endswith((layout.BUS, "/tmp", "/new"))

    def both_at(least: int, call: Call) -> bool:
        return budget == DEEP or (budget >= least and not _sets_up(call))

    def is_locking(call: Call) -> bool:
        return budget == QUICK and "/locks/" in call.changed

    for before, one, other, least in pairs:
        step, alike = {"op": "race", "processes": [[one], [other]]}, one["verb"] == other["verb"]
        race.with_two_pauses(
            explorer,
            before,
            step,
            first_at=first_at,
            both_at=partial(both_at, least),
            is_locking=is_locking,
            alike=alike,
        )


LOOKS: list[tuple[Sequence[Step], Step, Step]] = [
    ([BUS, EXPIRED], RECOVER, COMPLETE),
    ([BUS, CLAIMED], COMPLETE, COMPLETE),
    ([BUS, CLAIMED | UNRECORDED], KEYED, COMPLETE),
    ([BUS, WAITING | {"key": "k"}], KEYED, WAIT),
    ([BUS, EXPIRED | {"key": "k"}], KEYED, RECOVER),
    ([BUS, WAITING], RECOVER, WAIT),
    ([BUS, WAITING], WAIT, WAIT),
    ([BUS], ADD, ADD_ANOTHER),
]


def _looks(explorer: Explorer) -> None:
    """Looks at locks and at the layout are many, and the pauses before steps stand in for them."""

    def is_at_a_file(look: Call) -> bool:
        return look.path.endswith((".md", ".json")) and "/locks/" not in look.path

    at = explorer.budget(
        lambda look: look.kind == "list" or is_at_a_file(look), lambda _: True, lambda _: True
    )
    for before, one, other in LOOKS:
        step = {"op": "race", "processes": [[one], [other]]}
        race.before_each_look(explorer, before, step, at=at, alike=one["verb"] == other["verb"])


TAKEOVERS: list[Pair] = [
    ([BUS, WAITING, WAITING, QUEUE_LOCK], WAIT, WAIT, QUICK),
    ([BUS, WAITING, QUEUE_LOCK], RECOVER, WAIT, QUICK),
    ([BUS, DEDUPE_LOCK | {"owned": False}], KEYED, KEYED, QUICK),
    ([BUS, DEDUPE_LOCK], KEYED, KEYED, DEFAULT),
    ([BUS, CONFIG_LOCK], ADD, ADD_ANOTHER, DEFAULT),
]


def _takeovers(explorer: Explorer) -> None:
    """Both find a lock stale, and the slower may act on a verdict that is out of date."""
    budget = explorer.budget(QUICK, DEFAULT, DEEP)

    def is_at_lock(call: Call) -> bool:
        return "/locks/" in call.path or "/locks/" in call.changed

    for before, one, other, least in TAKEOVERS:
        if budget >= least:
            step = {"op": "race", "processes": [[one], [other]]}
            race.on_the_way_to_a_lock(
                explorer, before, step, is_at_lock=is_at_lock, at_every_step=budget == DEEP
            )


def _sets_up(call: Call) -> bool:
    """A new bus has some twenty directories, and pausing at each pair of them is for the deep budget."""
    return call.kind == "mkdir" and "/locks/" not in call.path


def _groups(explorer: Explorer) -> None:
    """Senders, claimers that complete, and a recoverer, switched at random steps."""
    choose = explorer.random
    for _ in range(explorer.budget(6, 30, 2000)):
        agents = choose.choice([AGENTS[1:], AGENTS])

        def sends(agents: Sequence[str] = agents) -> list[Step]:
            return [
                {**SEND, "agent": choose.choice(agents), "key": choose.choice(["", "k", "l"])}
                for _ in range(3)
            ]

        def work(agents: Sequence[str] = agents) -> list[Step]:
            waits = [
                {**WAIT, "agent": choose.choice(agents), "brief": choose.random() < 0.5} for _ in range(2)
            ]
            return [each for wait in waits for each in (wait, COMPLETE)]

        processes = [sends(), sends(), work(), work(), [RECOVER] * 3]
        turns = [
            {"who": choose.randrange(len(processes)), "at_most": choose.randint(1, 12)} for _ in range(60)
        ]
        before = [BUS, WAITING, *choose.sample([EXPIRED, WAITING, QUEUE_LOCK, DEDUPE_LOCK], 2)]
        explorer.play([*before, {"op": "race", "processes": processes, "turns": turns}])


def _check(name: str, rules: Sequence[Rule], explore: Callable[[Explorer], None]) -> Check:
    return faults.check(f"queue.{name}", SteppedDriver, rules, explore)


CHECKS = [
    *(
        _check(
            f"crash.{name}",
            [*AFTER_A_CRASH, *[durability.ONCE_AFTER_CRASH] * (name == "send")],
            partial(_crash, cases),
        )
        for name, cases in CASES.items()
    ),
    _check("crash.generated", AFTER_A_CRASH, _crash_from_generated_states),
    _check("crash.power", [durability.FILE_SYNCED, durability.DIRECTORY_SYNCED], _power),
    _check("crash.hurry", [locks.NO_OBSTACLE], _hurry),
    *(
        _check(f"race.{name}", [*IN_ANY_RACE, *rules], partial(_pairs, pairs))
        for name, (rules, pairs) in PAIRS.items()
    ),
    _check("race.looks", [*IN_ANY_RACE, racing.ONCE_IN_RACE, registry.LASTS], _looks),
    _check("race.takeovers", IN_ANY_RACE, _takeovers),
    _check("race.groups", [*IN_ANY_RACE, racing.ONCE_IN_RACE, racing.EXCLUSIVE], _groups),
]
