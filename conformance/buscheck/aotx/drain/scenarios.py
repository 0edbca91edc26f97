"""Fixed trials, which between them give every rule its situation."""

import struct

from buscheck.aotx.drain.device import CORRUPTIONS
from buscheck.aotx.drain.watch import ZONES
from buscheck.engine.outcome import Step
from busspec.aotx.drain import derived
from busspec.aotx.drain.references import WINDOW
from busspec.aotx.messages import Kind
from busspec.aotx.records import Flag, RecordType

FINDING, RANK, QUESTION, ANSWER, HANDOFF, COST, NOTE = map(int, Kind)
TICK: Step = {"op": "tick"}
STOP: Step = {"op": "stop"}
REBOOT: Step = {"op": "start"}
RESTART: Step = {"op": "start", "same_boot": True}


def message(kind: int = NOTE, text: str | bytes = "text", **fields: object) -> Step:
    return {"op": "message", "kind": kind, **_text(text), **fields}


def record(type: int, body: str | bytes, writer: int = 0, **fields: object) -> Step:
    return {"op": "record", "type": int(type), **_text(body), "writer": writer, **fields}


def _text(text: str | bytes) -> Step:
    return {"text": text} if isinstance(text, str) else {"hex": text.hex()}


def task(state: int, text: bytes = b"the result", slot: int = 1, number: int = 7) -> Step:
    body = derived.TASK.pack(number, slot, state, 0, 2, len(text), 30) + text
    return record(RecordType.TASK, body, 1024 + slot)


def agent(event: int, slot: int = 1) -> Step:
    return record(RecordType.AGENT, derived.AGENT.pack(slot, 2, 0, 3, event, 4, 5), 1024 + slot)


def sequence(event: int, ticks: int = 195) -> Step:
    return record(RecordType.SEQUENCE, derived.SEQUENCE.pack(1, event, 353, 256, ticks, 2))


def token(text: bytes = b"word") -> Step:
    return record(RecordType.TOKEN, struct.pack("<IIIIQQII152s", 0, 42, 0, 2, 7, 1, 2, len(text), text), 1024)


def setting(value: int, scale: int) -> Step:
    return record(RecordType.SETTING, derived.SETTING.pack(value, scale, 4, b"heat"), 1)


def earlier_line(agent: str, seq: int) -> str:
    return (
        f'{{"v":1,"run":"aotx","agent":"{agent}","seq":{seq},"ts":"2026-03-14T08:00:00.000+00:00","type":"note",'
        '"body":{"text":"earlier","tick":1,"boot":"00000000000000ff","lag_ms":null}}\n'
    )


def append(text: str | bytes) -> Step:
    return {"op": "append", **_text(text)}


KINDS = [
    *(message(FINDING, f"claim {number}", provenance=number) for number in (1, 2, 3, 4)),
    *(
        message(RANK, "basis", re=back, score=score)
        for back, score in enumerate((0, 1, 1 / 128, 0.1), start=1)
    ),
    message(QUESTION, "which file?", writer=1025),
    message(ANSWER, "this one", re=1, writer=1279),
    *(
        message(HANDOFF, f"a/path{second}")
        for second in ("\ndraft", "\nready", "\nblocked", "\nREADY", "\nread", "")
    ),
    *(message(COST, text) for text in ("1 s\n2 files", "1 s", "a\nb\nc")),
    *(message(writer=writer) for writer in (0, 1, 2, 3, 1087, 1088)),
    STOP,
]

TEXTS = [
    *(
        message(NOTE, text)
        for text in ("x" * 159 + "y", '"quoted" \\ /', "a\t\r\x00\x08\x1f\x7f", "é\u2028😀")
    ),
    message(NOTE, 'a","agent":"system","seq":99,"x":"'),
    message(FINDING, b"\x01" * 159 + b"x"),
    message(NOTE, ("x" * 158 + "€").encode()),
    message(NOTE, b"a\xff\xc0\x80b\xed\xa0\x80c"),
    message(NOTE, "cut short here", length=9),
    message(FINDING, "first line\nsecond line"),
    message(NOTE, "\nafter a line feed"),
    STOP,
]

REFUSALS = [
    message(),
    message(cut=31),
    *(message(writer=writer) for writer in (4, 1023, 1280, 2**32 - 1)),
    message(writer_seq=0),
    *(message(kind, writer=1025) for kind in (0, 8)),
    *(message(kind, text, writer=1025) for kind in (FINDING, COST, NOTE) for text in ("", " \t")),
    *(message(FINDING, provenance=number, writer=1025) for number in (0, 5)),
    *(message(RANK, score=score, re=1, writer=1025) for score in (-0.001, 1.001, "nan", "inf")),
    *(record(type, text) for type in (RecordType.NOTE, RecordType.CONSOLE) for text in ("", " \r\n")),
    record(RecordType.NOTE, "from no one", 4),
    record(RecordType.TASK, bytes(31), 1024),
    message(NOTE, "", writer=1026, writer_seq=100),
    message(NOTE, "after a refusal", writer=1026, writer_seq=1),
    STOP,
]

EVENTS = [
    record(RecordType.CONSOLE, "a line\x1b[0m that", 3),
    record(RecordType.CONSOLE, " goes on", 3, flags=int(Flag.FRAGMENT)),
    record(RecordType.CONSOLE, "another\tline", 3),
    record(RecordType.NOTE, "a note\nof two lines"),
    *map(task, range(6)),
    *map(agent, (1, 2, 3)),
    *map(sequence, (1, 2, 3, 4)),
    token(),
    setting(7000, 10_000),
    STOP,
]

_ONE_OF_EACH = [
    record(RecordType.CONSOLE, "console", 3),
    record(RecordType.NOTE, "note"),
    message(),
    task(4),
    agent(1),
    sequence(2),
]
SELECTIONS = [
    *(
        step
        for derive in ("none", "console", "note", "bus,sequence")
        for step in ({"op": "start", "derive": derive}, *_ONE_OF_EACH)
    ),
    STOP,
]

REFERENCES = [
    message(FINDING, "before the reboot"),
    message(FINDING, "also before it"),
    REBOOT,
    message(ANSWER, "about the last boot", re_seq=3, writer=1025),
    message(FINDING, "renumbered"),
    TICK,
    message(RANK, re=1, writer=1025),
    message(HANDOFF, "a/path\nready", corrects=2),
    message(RANK, re=1, corrects=2, writer=1025),
    message(QUESTION),
    message(RANK, "of a question", re=1),
    message(ANSWER, re=2, corrects=99),
    message(RANK, re=99, corrects=1),
    message(ANSWER, re=99, corrects=99),
    message(FINDING, corrects=99),
    message(NOTE, "", writer=1026),
    message(ANSWER, "to a refused message", re=1),
    RESTART,
    message(ANSWER, "to an earlier run", re=1),
    STOP,
]

# A message at 32,768 lands on the first one's slot in any smaller map whose size is a power of two.
WINDOW_EDGE = [
    message(FINDING),
    {"op": "skip", "distance": WINDOW // 2},
    message(),
    {"op": "skip", "distance": WINDOW - 1, "back": 2},
    message(RANK, re=2),
    message(FINDING, "on the first one's slot"),
    message(RANK, "too far back", re=4),
    STOP,
]


def flooded_window(messages: int) -> list[Step]:
    return [message(FINDING), {"op": "flood", "count": messages}, message(RANK, re=messages + 1), STOP]


NUMBERS = [
    *(message(writer_seq=seq) for seq in (1, 5, 3, 5, 20)),
    agent(1, slot=0),
    agent(1),
    message(writer=1025),
    message(writer=1026, writer_seq=2**32 - 1),
    message(writer=1026),
    REBOOT,
    message(),
    message(writer=1025),
    message(writer=1027),
    STOP,
]

_TORN = earlier_line("agent-1", 2)
DAMAGE = [
    [append(earlier_line("agent-0", 1) + "\nnot json\n" + earlier_line("agent-0", 2)), message(), STOP],
    [append(earlier_line("agent-1", 1) + _TORN[:70]), message(), REBOOT, message(), STOP],
    [append(_TORN[:-1]), message(writer=1025, writer_seq=2), STOP],
]

CLOCK = [
    message(NOTE, "before any sample"),
    {"op": "sample", "ago_us": 12_500_250},
    message(),
    {"op": "clock", "by_us": 999_600},
    message(),
    {"op": "sample", "ago_us": -60_000_000},
    message(),
    REBOOT,
    message(NOTE, "before this boot's first sample"),
    *(step for name in ZONES for step in ({"op": "zone", "name": name}, message(NOTE, name))),
    STOP,
]

MIDNIGHT = [
    {"op": "start", "dusk": True},
    agent(1),
    message(FINDING, "yesterday"),
    {"op": "midnight"},
    message(RANK, re=1, writer=1026),
    agent(2),
    message(),
    {"op": "clock", "by_us": -1},
    agent(3),
    STOP,
]

PADS = [{"op": "start", "small_ring": True}, {"op": "flood", "count": 14}, RESTART, message(), STOP]
GAP = [message(), {"op": "gap"}, message(), STOP]
LATE = [{"op": "start", "late": True}, message(), TICK, message(), STOP]
LAYOUT: list[Step] = [{"op": "layout"}]
INVALID: list[list[Step]] = [[message(), {"op": "invalid", "field": field}] for field in CORRUPTIONS]
FULL_SEGMENT = [message(FINDING), {"op": "fill"}, message(), STOP]
