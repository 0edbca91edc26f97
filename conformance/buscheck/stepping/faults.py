"""One request that is killed at a step, or whose disk fails there.

A trial's step says how and where: `{"op": "kill", "at": 3, ...}` strikes as the fourth step is about to run.
"""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.profile import Check
from buscheck.engine.trial import Driver, NotApplicable, Trial
from buscheck.stepping import gate, power, seccomp
from buscheck.stepping.actor import CALLS, Actor, Request, Scope, process_of
from buscheck.stepping.calls import Call, writing
from busspec.harness import Reply
from busspec.rules import Rule

How = Literal["count", "kill", "tear", "full-disk", "io-error", "short-write"]
"""The op of a step that is struck. `count` only counts the request's steps."""

COUNT: How = "count"
KILL: How = "kill"
TEAR: How = "tear"
FULL: How = "full-disk"
FAIL: How = "io-error"
SHORT: How = "short-write"
KILLS, ERRORS = (KILL, TEAR), (FULL, FAIL)
ERROR_NAMES = ("ENOSPC", "EIO")
NEED_SPACE = ("create", "write", "mkdir", "link", "symlink")

WORDS = {
    KILL: "killed just before",
    TEAR: "killed half way through",
    FULL: "the disk is full from",
    FAIL: "an I/O error fails",
    SHORT: "the disk is full half way through",
}
UNSEEN = (
    "the target's files are changed by a process that the suite did not start; run the suite in its container"
)


def tell(trial: Trial, who: str, what: str) -> None:
    """Add to the timeline. Of a run of new directories only the last is shown."""
    _, previous = trial.timeline[-1] if trial.timeline else ("", "")
    if not previous.endswith(ERROR_NAMES) and all(
        each.lstrip().startswith("mkdir ") for each in (previous, what)
    ):
        trial.timeline[-1] = [who, f"{what}, after other directories"]
    else:
        trial.timeline.append([who, what])


class Strike(NamedTuple):
    """A driver's one request meets this trouble at one of its steps."""

    op: How
    at: int = -1


class Run(NamedTuple):
    actor: Actor
    reply: Reply | None
    """None if it was killed."""


class Stepped(Driver[Any]):
    """A driver whose last step puts a request under the controller."""

    scope: Scope
    calls: Sequence[Call] = ()
    """The steps of that request, up to where it was killed."""

    def strike(
        self,
        request: Request,
        how: How,
        at: int = -1,
        look: Callable[[Call | None], object] = lambda _: None,
        actor: Actor | None = None,
    ) -> Run:
        """`look` is called whenever the target stands still, with the step that it will take next."""
        trial = self.trial
        trial.say(request.words)
        actor, taken = actor or Actor.hire(trial, self.scope), list[Call]()
        self.calls = taken
        actor.begin(request)
        while isinstance(call := actor.settle(), Call):
            look(call)
            struck = len(taken) == at
            if struck:
                trial.say(f"-> {WORDS[how]} its step {at + 1}, {call}")
                trial.tally("crash points" if how in KILLS else "disk errors")
            if struck and how in KILLS:
                if how == TEAR:
                    self._write_half(call)
                actor.kill()
                return Run(actor, None)
            full = how in (FULL, SHORT) and 0 <= at <= len(taken) - (how == SHORT) and call.kind in NEED_SPACE
            error = errno.ENOSPC if full else errno.EIO if struck and how == FAIL else 0
            if error or self.scope.is_shared(call):
                tell(trial, f"step {len(taken) + 1}", f"{call} {errno.errorcode.get(error, '')}".strip())
            taken.append(call)
            actor.proceed(error, _write_short(call) if struck and how == SHORT else 0)
        assert call is not None
        look(None)
        if how in KILLS:
            trial.say("-> killed after its last step, and its answer is lost")
            trial.tally("crash points")
            actor.kill()
            return Run(actor, None)
        trial.say(f"-> {call}")
        return Run(actor, call)

    def then(self, request: Request, blame: Rule | None = None) -> Reply:
        """A request after the trouble. Unless a rule is to `blame`, the spec judges one that breaks."""
        reply = self.trial.call(
            request.op, request.fields, patience=request.patience, blame=blame, may_break=blame is None
        )
        outcome = "ok" if reply.ok else str(reply).replace(f"{self.scope.root}/", "")
        self.trial.timeline.append(["then", f"{request.words} -> {outcome}"])
        return reply

    def _write_half(self, call: Call) -> None:
        """Do the part of a write that a kill can leave done."""
        if call.kind != "write" or not (write := writing(call)):
            raise NotApplicable
        with open(call.descriptor, "r+b") as file:
            file.seek(0, os.SEEK_END) if write.offset is None else file.seek(write.offset)
            file.write(write.data[: len(write.data) // 2])


def _write_short(call: Call) -> int:
    """Do half of a write through the target's own open file, and give the count. 0 leaves the write to the kernel."""
    write = writing(call) if call.kind == "write" else None
    if not write or (descriptor := seccomp.borrow(process_of(call.thread), call.arguments[0])) is None:
        return 0
    with open(descriptor, "wb", buffering=0):
        half, is_positioned = (
            write.data[: len(write.data) // 2],
            call.name.startswith("p") and call.arguments[3] < 2**63,
        )
        return os.pwrite(descriptor, half, call.arguments[3]) if is_positioned else os.write(descriptor, half)


def check(
    name: str, driver: type[Stepped], rules: Sequence[Rule], explore: Callable[[Explorer], object]
) -> Check:
    """A check that is skipped where the controller cannot work, or where it sees the target take no step."""

    def explore_or_skip(explorer: Explorer) -> None:
        outcome = explorer.outcome
        try:
            explore(explorer)
        except power.CannotFollow as reason:
            outcome.skipped, outcome.counts = str(reason), {}
        if outcome.figures.get(CALLS) == 0:
            outcome.skipped, outcome.counts, outcome.failures = UNSEEN, {}, {}

    return Check(name, driver, rules, explore_or_skip, gate.obstacle)


def points(
    calls: Sequence[Call], how: How, chosen: Callable[[Call], bool], *, thorough: bool
) -> Iterator[int]:
    """Where a fault can make a difference. Unless `thorough`, a long run of like steps is only sampled."""
    for index, call in enumerate(calls):
        matters = {
            KILL: call.kind != "sync",  # a kill after a sync leaves the same files as one before it
            TEAR: call.kind == "write",
            SHORT: call.kind == "write",
            FULL: call.kind in NEED_SPACE,
            FAIL: call.kind != "run",
        }[how]
        alike = sum(each.kind == call.kind for each in calls[:index])
        sampled = call.kind in ("rename", "link", "write", "create") or alike < 4 or alike % 6 == 0
        if matters and chosen(call) and (thorough or sampled):
            yield index + (how == KILL)  # a kill is known by the step that it follows


def at_every_step(
    explorer: Explorer,
    before: Sequence[Step],
    request: Step,
    hows: Sequence[How] = (*KILLS, *ERRORS),
    where: Callable[[Call], bool] = lambda call: True,
) -> None:
    """Count the request's steps, and then play the trial again for each fault at each of them."""
    counted = explorer.play([*before, {**request, "op": COUNT}]).driver
    assert isinstance(counted, Stepped)
    thorough = explorer.budget(False, True, True)
    for how in hows:
        # A kill costs a new process, so the quick budget spends none on a step that nobody else can see.
        def chosen(call: Call, free: bool = thorough or how not in KILLS) -> bool:
            return where(call) and (free or counted.scope.is_shared(call))

        for at in points(counted.calls, how, chosen, thorough=thorough):
            explorer.play([*before, {**request, "op": how, "at": at}])
