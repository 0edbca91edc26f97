"""The `events` profile."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from buscheck.agentbus.events import contention, stepped, validation
from buscheck.agentbus.events.model import BIG_DATA, TASK, TEXTS, EventsModel
from buscheck.agentbus.events.watch import BLOCKS, DAMAGE, LINKED
from buscheck.engine.outcome import Step
from buscheck.engine.profile import Check, Profile, Validator, rules_in, scripted
from buscheck.targets.connection import Connection
from busspec.agentbus import events
from busspec.agentbus.events.record import MAX_LINE_BYTES

if TYPE_CHECKING:
    from buscheck.engine.explorer import Explorer

RULES = [rule for rule in rules_in(events) if rule not in stepped.RULES]
_MODELLED = [rule for rule in RULES if rule not in contention.RULES]


def _steps(ops: str, **fields: object) -> list[Step]:
    return [{"op": op, **fields} for op in ops.split()]


def _after(how: str) -> list[Step]:
    """Every kind of operation meets the damage, with a message and a Task there to be lost."""
    return [
        *_steps("create send send claim"),
        *_steps("damage", how=how),
        *_steps("status send claim complete stop"),
    ]


def _saying(text: str) -> list[Step]:
    return [
        *_steps("create"),
        *_steps("send claim complete stop resume review", text=text),
        *(step for depth in (0, 2, 3, 12) for step in _steps("append", type="NOTE", text=text, depth=depth)),
    ]


_LIVES = [_steps("send claim complete"), _steps("create stop resume review session")]
_HISTORY = [
    *map(_after, DAMAGE | BLOCKS),
    [*_steps("damage", how="tear"), *_steps("send send")],
    [*_steps("send"), *_steps("forge", skip=2**32), *_steps("send")],
    [*_steps("send"), *_steps("notes", count=1, size=MAX_LINE_BYTES), *_steps("send")],
    [
        *_steps("create send forge restart claim"),
        *_steps("damage", how="delete"),
        *_steps("restart complete"),
    ],
]
_DATA = [
    *_steps("append", type="NOTE", data={"text": 'é€😀 "x"\n', "list": [1, None, True, {"a": 1.5}]}),
    *(
        step
        for key in ("password", "apiKey", "X-Auth-Token")
        for step in _steps("append", type="NOTE", key=key)
    ),
    *(step for depth in (2, 3, 12) for step in _steps("append", type="NOTE", key="secret", depth=depth)),
    *(step for big in BIG_DATA for step in _steps("append", type="NOTE", big=big)),
]
_READS = [
    *_steps("read create send"),
    *_steps("append append", type="NOTE", task=f"{TASK}0"),
    *_steps("damage", how="tear"),
    # Enough wide characters that one falls across the end of any reader's buffer.
    *_steps("read" + " forge" * 9 + " read"),
    *(
        step
        for query in ({"limit": 2}, {"after": 1, "limit": 2}, {"taskId": TASK}, {"types": ["NOTE"]})
        for step in _steps("read", **query)
    ),
]
_LONG_READS = [
    *_steps("send"),
    *_steps("notes", count=1, size=MAX_LINE_BYTES),
    *_steps("damage", how="long-junk"),
    *_steps("read"),
    *_steps("notes", count=120),
    *_steps("read"),
    *_steps("read", after=0),
    *_steps("read", limit=500),
]
_LINKED_READS = [
    *_steps("send"),
    *(step for how in LINKED for step in (*_steps("damage", how=how), *_steps("read"))),
]


def _without_queue(connection: Connection) -> str | None:
    return None if "queue" in connection.hello.profiles else "the target does not declare the queue profile"


def _scenario(name: str, globs: str, *trials: Sequence[Step]) -> Check:
    rules = [
        rule for rule in _MODELLED if any(fnmatchcase(rule.id, f"events.{glob}") for glob in globs.split())
    ]
    return replace(scripted(f"events.model.{name}", EventsModel, rules, *trials), obstacle=_without_queue)


def _search(explorer: "Explorer") -> None:
    from buscheck.agentbus.events.moves import MOVES

    explorer.search(MOVES, explorer.budget(6, 40, 1000), 30)


PROFILE = Profile(
    "events",
    rules_in(events),
    [
        *stepped.CHECKS,
        _scenario(
            "hooks",
            "harness.* hook.* record.schema record.id journal.append-only journal.private journal.no-gap",
            *_LIVES,
        ),
        _scenario("secrets", "sanitize.text sanitize.cut", *map(_saying, TEXTS)),
        _scenario("history", "history.* lock.* journal.sequence journal.torn journal.*link", *_HISTORY),
        _scenario(
            "data",
            "sanitize.keys sanitize.plain record.bounded read.*",
            _DATA,
            _READS,
            _LONG_READS,
            _LINKED_READS,
        ),
        replace(
            scripted("events.model.contention", contention.Contention, contention.RULES, *contention.TRIALS),
            obstacle=_without_queue,
        ),
        Check("events.model.generated", EventsModel, _MODELLED, _search, _without_queue),
    ],
    Validator(validation.recognises, validation.findings),
)
