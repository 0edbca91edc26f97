"""Scripted trials, which between them put every rule to the test."""

import busvectors
from buscheck.agentbus.graph.driver import GraphDriver
from buscheck.agentbus.graph.driver.defining import DAMAGE
from buscheck.agentbus.graph.driver.steps import (
    Cleanup,
    Configure,
    Create,
    Crowd,
    Damage,
    Discard,
    Dispatch,
    Edit,
    Exit,
    FromAHook,
    MoveOn,
    Recover,
    Restart,
    Resume,
    Rewind,
    Run,
    Scribble,
    Stop,
    Submodule,
    Tamper,
    Tidy,
    Validate,
    Watch,
    Wipe,
    Work,
    defined,
)
from buscheck.engine.profile import Scenarios
from buscheck.engine.typed_steps import Record
from busspec.agentbus import graph
from busspec.agentbus.graph import definition, review
from busspec.agentbus.graph.checkout import Release
from busspec.agentbus.graph.integration import Integrate
from busspec.agentbus.graph.operations import Plan
from busspec.agentbus.graph.review import Review


def create(bound: int = 2, **needs: str) -> Create:
    """Each subtask's id is one letter, so `d="bc"` depends on b and c."""
    return Create({name: list(needed) for name, needed in needs.items()}, bound)


RUN, RECOVER, INTEGRATE, CLEANUP = Run(), Recover(), Integrate(), Cleanup()
APPROVE = Review(review.APPROVE, "Ship it. RELEASE_APPROVED")
REQUEST_CHANGES = Review(review.REQUEST_CHANGES, "Not yet, so no RELEASE_APPROVED.")

# The ids run against the dependencies, and one subtask has two commits.
DIAMOND = [
    create(d="", c="d", b="d", a="bc"),
    *(Plan(), Dispatch("a"), RUN, Work("d", ["own", "shared"]), RECOVER, MoveOn()),
    *(RUN, Work("c", ["same", "own"]), Work("b", ["same", "shared"]), RECOVER),
    *(RUN, Work("a", ["shared"], later=["own"]), RECOVER),
    *(INTEGRATE, INTEGRATE, Restart(), APPROVE, REQUEST_CHANGES, Stop(), Resume(), CLEANUP),
]

# With no dependencies, this reaches a review in an implementation that has no way of carrying work along.
APPROVAL = [
    create(a="", b=""),
    *(RUN, Work("a", ["own", "own"]), Work("b"), RECOVER, APPROVE),
    *(INTEGRATE, Release(), APPROVE, Restart(), Release(), CLEANUP),
]

NAMING = [create(a="", b=""), RUN, Work("a", naming="key"), Work("b", naming="body"), RECOVER]

SLOTS = [
    create(1, a="", b="", c="b"),
    *(Dispatch("b"), Dispatch("a"), Dispatch("b"), RUN, create(a="")),
    *(Exit("b", 0), Dispatch("c"), RUN, Exit("a", 3)),
]

ROUNDS = [
    create(a=""),
    *[RUN, Exit("a", 3), Resume("a")] * 2,
    *(RUN, Work("a", report="late-key"), RECOVER, Work("a", report="late-body"), RECOVER),
]

# One subtask for each attempt that a slow target may need.
WATCH = [create(3, a="", b="", c=""), Watch()]

UNVERIFIED = [
    create(3, a="", b="", c=""),
    *(RUN, Work("a"), Work("b", report="none"), Work("c", report="invented"), RECOVER, INTEGRATE, APPROVE),
    *(Work("b", report="stranger"), RECOVER, Work("b", report="other"), RECOVER),
]

NOT_ITS_WORK = [create(a="", b=""), RUN, Work("a", report="base"), Work("b", report="stray"), RECOVER]

CONFLICT = [
    create(a="", b=""),
    *(RUN, Work("a", ["shared"]), Work("b", ["shared", "own"]), RECOVER, INTEGRATE, APPROVE),
    *(Resume("b"), RUN, Work("b", merging=True), RECOVER, INTEGRATE, Tamper(), REQUEST_CHANGES, APPROVE),
    *(CLEANUP, INTEGRATE),
]

# The rework of a conflicts with what b, which depends on it, has committed already.
OVERTAKEN = [
    create(a="", b="a"),
    *(RUN, Work("a"), RECOVER, RUN, Work("b", ["shared"]), RECOVER, INTEGRATE, REQUEST_CHANGES),
    *(Resume("a"), Resume("b"), RUN, Work("a", ["shared"]), RECOVER),
    *(RUN, Work("b", merging=True), RECOVER, INTEGRATE),
]

REWORK = [
    create(a=""),
    *(RUN, Work("a"), RECOVER, INTEGRATE, Review(review.REQUEST_CHANGES), REQUEST_CHANGES),
    *(Resume("a"), RUN, APPROVE, Work("a"), RECOVER, APPROVE, INTEGRATE, CLEANUP, INTEGRATE),
    *(Tamper(commit=True), APPROVE),
]

TWO_DECISIONS = [
    create(a=""),
    *(RUN, Work("a"), RECOVER, INTEGRATE, REQUEST_CHANGES),
    *(Resume("a"), RUN, Work("a"), RECOVER, INTEGRATE, APPROVE),
]

STOPPING = [
    create(a="", b="", c="b"),
    *(RUN, Work("a"), Work("b", report="none"), Scribble("b"), RECOVER, Cleanup("a")),
    *(Stop(), RUN, Resume(), RUN, Work("b"), RECOVER, Stop("c"), Resume("c")),
]

FINISHED = [create(a=""), RUN, Work("a"), RECOVER]

TEN_COMMITS: list[Edit] = ["own"] * 10

# Work of every kind that git knows, under settings that a user may have. One id is the start of the other.
USERS_OWN = [
    *(Create({"s1": [], "s10": []}), Configure(), MoveOn(), RUN),
    *(
        Work("s10", ["odd", "empty", "own"]),
        RECOVER,
        Work("s1", ["delete", *TEN_COMMITS]),
        RECOVER,
        INTEGRATE,
    ),
    *(Scribble("s1", "unstaged"), Scribble("s10"), CLEANUP, INTEGRATE, APPROVE),
]

# Git refuses much in a checkout with work in it, which can hide what a target tried there.
CLEAN_CHECKOUT = [
    *(
        Create({"integration": [], "aggregate": []}),
        Tidy(),
        RUN,
        Work("integration", report="tree"),
        Work("aggregate"),
    ),
    *(RECOVER, Resume("integration"), RUN, Work("integration"), RECOVER, INTEGRATE, REQUEST_CHANGES),
    *(Resume("aggregate"), RUN, Work("aggregate"), RECOVER, Wipe()),
]
SECOND_THOUGHTS = [
    *(
        create(a=""),
        Tidy(detach=True),
        RUN,
        Work("a"),
        RECOVER,
        INTEGRATE,
        Review("APPROVED"),
        Review("review_approved"),
    ),
    *(REQUEST_CHANGES, Restart(), APPROVE, Wipe("a")),
]

MID_MERGE = [
    *(create(a="", b=""), Tidy(merging=True), RUN, Work("a", ["shared"]), Work("b", ["shared"])),
    *(RECOVER, INTEGRATE, APPROVE, CLEANUP),
]

# One subtask has work that nobody has vouched for, in each state short of success.
SHORT_OF_SUCCESS = [
    *(
        create(a="", b=""),
        RUN,
        Work("a"),
        Work("b", report="none"),
        RECOVER,
        Exit("b", 3),
        RECOVER,
        INTEGRATE,
    ),
    *(Resume("b"), INTEGRATE, RUN, Work("b", report="none"), Stop("b"), INTEGRATE, Stop(), INTEGRATE),
]

# Every name has a namesake: a sibling, a second graph, and two more agents.
CROWDED = [
    *(Create({"s1": [], "s10": []}), RUN, Crowd()),
    *(
        Work("s10", ["empty"], report, namesake=each)
        for report in ("stranger", "other", "other-graph")
        for each in ("shorter", "longer")
    ),
    *(RECOVER, CLEANUP, Stop("s1"), Cleanup("s1"), Stop(), CLEANUP),
]

# A verb for one subtask after a stop of them all, and an integration when no worktree is left.
DETOURS = [
    *(create(a=""), Stop(), Resume("a"), Dispatch("a"), Stop(), Resume("a"), RUN, Work("a"), RECOVER),
    *(CLEANUP, INTEGRATE, Tamper(tracked=True), REQUEST_CHANGES, APPROVE),
]

# What stood in the way of a cleanup goes, and it is asked for again. So it is of an aggregate that is made anew.
SECOND_TRY = [
    *(create(a=""), RUN, CLEANUP, Work("a"), RECOVER, INTEGRATE, Scribble("a"), Tamper(tracked=True)),
    *(CLEANUP, Discard(), CLEANUP, INTEGRATE, APPROVE, CLEANUP),
]
KEPT_BY_A_STOP = [create(a=""), RUN, Scribble("a", "staged"), Stop(), Discard(), Cleanup("a")]

DAMAGED = [step for how in DAMAGE for step in (Damage(how, "status"), Damage(how, "stop"))]


def both_ways(*definitions: object) -> list[Record]:
    return [step for each in definitions for step in (Validate(each), Create(graph=each))]


def _vectors() -> list[list[Record]]:
    cases = busvectors.load("graph/definition")["cases"]
    faulty = both_ways(*(case["value"] for case in cases if not case["accepted"]))
    return [faulty, *(both_ways(case["value"]) for case in cases if case["accepted"])]


def _chain(size: int, closed: bool = False) -> object:
    needs = {
        f"s{number}": [f"s{(number + 1) % size}"] * (closed or number + 1 < size) for number in range(size)
    }
    return defined(needs, definition.MAX_CONCURRENCY)


def _saying(**texts: str) -> object:
    given = defined({"a": []}, 1)
    return given | {"subtasks": [given["subtasks"][0] | texts]}


# A title is counted in UTF-16 units, and a specification in bytes.
_TITLE, _SPEC = "😀" * (definition.MAX_TITLE_UNITS // 2), "é" * (definition.MAX_SPEC_BYTES // 2)
_MOST = definition.MAX_SUBTASKS

LONG_TEXTS = both_ways(
    _saying(title=f"{_TITLE}!"),
    _saying(title="!" * (definition.MAX_TITLE_UNITS + 1)),
    _saying(spec=f"{_SPEC}!"),
    _saying(title=_TITLE, spec=_SPEC),
)
LIMITS = both_ways(_chain(_MOST + 1), _chain(_MOST, closed=True), _chain(_MOST))


CHECKS = Scenarios(graph, GraphDriver)
CHECKS.play("vectors.definitions", "definition.*", *_vectors())
CHECKS.play("definitions", "definition.*", LIMITS, LONG_TEXTS)
CHECKS.play("damage", "record.damaged", DAMAGED)
CHECKS.play("naming", "completion.counts dispatch.starts dispatch.wave record.s* state.frontier", NAMING)
CHECKS.play(
    "approval",
    "harness.* record.s* record.journaled restart.* release.* completion.counts"
    " dispatch.starts dispatch.isolated integrate.whole integrate.earlier integrate.builds"
    " integrate.separate review.approves review.only review.needs-aggregate review.announced"
    " cleanup.removes cleanup.noted checkout.integrate checkout.review checkout.others",
    APPROVAL,
)
CHECKS.play(
    "diamond",
    "state.* dispatch.inherits dispatch.wave integrate.clean integrate.exact integrate.idempotent"
    " integrate.whole review.final",
    DIAMOND,
)
CHECKS.play("slots", "state.* record.unique dispatch.bound dispatch.ready dispatch.fails", SLOTS)
CHECKS.play("rounds", "dispatch.orders completion.round", ROUNDS)
CHECKS.play("watch", "dispatch.watches", WATCH)
CHECKS.play(
    "verification",
    "completion.exists completion.own-* completion.counts integrate.verified integrate.finished",
    UNVERIFIED,
    NOT_ITS_WORK,
)
CHECKS.play(
    "conflict",
    "checkout.integrate integrate.whole integrate.conflict integrate.usable integrate.again review.untouched",
    CONFLICT,
)
CHECKS.play(
    "rework",
    "resume.rework integrate.again review.returns review.needs-feedback review.only review.untouched"
    " review.current",
    REWORK,
)
CHECKS.play(
    "healthy", "resume.dispatchable", [create(a=""), RUN, Work("a", report="base"), RECOVER, Resume("a")]
)
CHECKS.play("overtaken", "dispatch.despite-conflict integrate.again", OVERTAKEN)
CHECKS.play("hook", "checkout.hook checkout.agent", [create(a=""), FromAHook()])
CHECKS.play("submodule", "cleanup.submodule", [*FINISHED, Submodule("a")])
CHECKS.play(
    "stale",
    "integrate.sources review.sources review.untouched",
    [*FINISHED, Rewind("a")],
    [*FINISHED, INTEGRATE, Rewind("a")],
    [*FINISHED, INTEGRATE, Tamper(), APPROVE, Tamper(commit=True), APPROVE],
)
CHECKS.play("unfinished", "integrate.verified integrate.finished", SHORT_OF_SUCCESS)
CHECKS.play("crowds", "cleanup.spares completion.own-subtask dispatch.isolated state.steady", CROWDED)
CHECKS.play("detours", "integrate.builds resume.dispatchable review.untouched", DETOURS)
CHECKS.play("second-try", "cleanup.removes cleanup.noted", SECOND_TRY, KEPT_BY_A_STOP)
CHECKS.play("decisions", "review.history", TWO_DECISIONS)
CHECKS.play(
    "stopping",
    "stop.* resume.dispatchable checkout.others"
    " cleanup.work cleanup.evidence cleanup.completion cleanup.removes cleanup.noted",
    STOPPING,
)
CHECKS.play(
    "git",
    "integrate.whole integrate.earlier integrate.usable checkout.integrate checkout.review checkout.others"
    " cleanup.work review.approves",
    USERS_OWN,
    CLEAN_CHECKOUT,
    SECOND_THOUGHTS,
    MID_MERGE,
)
