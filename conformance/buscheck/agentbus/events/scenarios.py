"""Fixed scripts, which between them exercise every rule that needs no crash and no race."""

from buscheck.agentbus import dialects
from buscheck.agentbus.events.driver import EventsDriver, step_types
from buscheck.agentbus.events.driver.files import LINKS_TO_EVENTS
from buscheck.agentbus.events.driver.step_types import Append, Damage, Forge, Notes, Read, Status, Work
from buscheck.engine.profile import Scenarios
from buscheck.engine.typed_steps import Record
from busspec.agentbus import events
from busspec.agentbus.events.record import MAX_LINE_BYTES

CREATE, SEND, CLAIM, COMPLETE = Work("create"), Work("send"), Work("claim"), Work("complete")

LIVES = (
    [step_types.InVain(), SEND, CLAIM, COMPLETE],
    [CREATE, *[Work("stop"), Work("resume")] * 2, Work("review"), Work("review"), step_types.Session()],
    [CREATE, Work("approve", "token")],
)


def _saying(text: step_types.Text) -> list[Record]:
    work = [Work("send", text), CLAIM, COMPLETE, Work("stop", text), Work("resume"), Work("review", text)]
    words, _ = step_types.TEXTS[text]
    appends = [Append("NOTE", text=text, depth=depth) for depth in (0, 2, 3, 12)]
    appends += [Append("NOTE", data, text) for data in ({words: 1}, {"list": [1, words]})]
    return [Work("create", text), *work, *appends, Append("NOTE", text=text, big="wide")]


def _after(how: step_types.Harm) -> list[Record]:
    """Every kind of operation meets the damage, with a message and a Task there to be lost."""
    return [CREATE, SEND, SEND, CLAIM, Damage(how), Status(), SEND, CLAIM, COMPLETE, Work("stop")]


SECRETS = [_saying(text) for text in step_types.TEXTS if text != "plain"]
HISTORY = [
    *map(_after, step_types.HARMS),
    [Damage("tear"), SEND, SEND, Forge(2**32), SEND, Notes(1, MAX_LINE_BYTES), SEND],
    [CREATE, SEND, Forge(), Status("restart"), CLAIM, Damage("delete"), Status("restart"), COMPLETE],
]
# The last sound event lies across, or further back than, any piece of the journal's end that a writer might read.
SIZES: list[list[Record]] = [
    [step for count in (8, 89, 899) for step in (Notes(count), SEND, SEND)],
    [step for size in (600, 1025, 4095, 4096, 4097, 8193, 16_385, 32_769) for step in (Notes(1, size), SEND)],
    [
        Notes(1, MAX_LINE_BYTES),
        Damage("tear"),
        SEND,
        Damage("long-junk"),
        Damage("junk"),
        Damage("tear"),
        SEND,
    ],
    [
        Append("NOTE", copies=n, width=total // n)
        for total in (8000, 15_000, 22_000, 40_000)
        for n in (2, 8, 16, 32, 64)
    ],
    [step for dialect in dialects.ODD for step in (Notes(3, dialect=dialect), SEND, Read())],
    [
        *(Append("NOTE", task=f"task-{char * 70_000}") for char in "x\x01"),
        *(Append("NOTE", {f"{n}{'€' * 3000}": value for n in range(40)}) for value in (1, None)),
    ],
    [SEND, Forge(2**31), SEND, Forge(2**53 - 2**32), SEND, SEND],
]
DATA = [
    Append("NOTE", {"text": 'é€😀 "x"\n', "list": [1, None, True, {"a": 1.5}]}),
    *(Append("NOTE", key=key) for key in ("password", "apiKey", "X-Auth-Token")),
    *(Append("NOTE", key="secret", depth=depth) for depth in (2, 3, 12)),
    *(Append("NOTE", big=big) for big in step_types.BIG_DATA),
]
READS = [
    *(Read(), CREATE, SEND, *[Append("NOTE", task=f"{step_types.TASK}0")] * 2, Damage("tear"), Read()),
    *[Forge()] * 9,  # enough wide characters that one falls across the end of any reader's buffer
    *(Read(), Read(limit=2), Read(after=1, limit=2), Read(step_types.TASK), Read(types=["NOTE"])),
    *(Append("NOTE_2", task=step_types.TASK), Append("NOTE", task=step_types.TASK), Read(types=["NOTE"])),
    *(Read(types=["NOTE_2"]), Read(step_types.TASK, ["NOTE", "NOTE_2"], after=1, limit=1)),
]
LONG_AND_LINKED_READS = [
    *(SEND, Notes(1, MAX_LINE_BYTES), Damage("long-junk"), Read()),
    *(Notes(120), Read(), Read(after=0), Read(limit=500)),
    *(step for how in LINKS_TO_EVENTS for step in (Damage(how), Read())),
]
CONTENTION = [step_types.Contend("orphan")], [step_types.Contend("hold")]

CHECKS = Scenarios(events, EventsDriver)
CHECKS.play(
    "hooks",
    "harness.* hook.* record.schema record.id journal.append-only journal.private journal.no-gap",
    *LIVES,
)
CHECKS.play("secrets", "sanitize.text sanitize.cut", *SECRETS)
CHECKS.play(
    "history", "history.* lock.respected lock.abandoned journal.sequence journal.torn journal.*link", *HISTORY
)
CHECKS.play("data", "sanitize.keys sanitize.plain record.bounded read.*", DATA, READS, LONG_AND_LINKED_READS)
CHECKS.play("contention", "lock.orphaned lock.awaited", *CONTENTION)
CHECKS.play("sizes", "journal.sequence journal.append-only record.bounded", *SIZES)
