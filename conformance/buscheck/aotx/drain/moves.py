"""What Hypothesis draws: records aimed at the boundaries, and what can happen between them."""

from hypothesis import strategies as st

from buscheck.aotx.drain import scenarios
from buscheck.aotx.drain.device import CORRUPTIONS
from buscheck.aotx.drain.scenarios import ANSWER, COST, FINDING, HANDOFF, RANK, message, record
from buscheck.aotx.drain.watch import ZONES
from buscheck.engine.generate import Moves
from buscheck.engine.outcome import Step
from busspec.aotx.drain.references import WINDOW
from busspec.aotx.records import RecordType

_of = st.sampled_from

_PIECES = [
    "a",
    "word",
    " ",
    "\n",
    "\t",
    "\r",
    '"',
    "\\",
    "\0",
    "\x1b",
    "\x7f",
    "é",
    "\u2028",
    "\xa0",
    "😀",
    "%s",
]
WORDS = st.one_of(
    _of(["text", "other text", "a/path"]),
    st.lists(_of(_PIECES), min_size=1, max_size=6).map("".join),
    st.text(min_size=1, max_size=30),
)
TEXTS = st.one_of(
    WORDS,
    st.builds(
        lambda size, end: ("x" * size + end).encode(), st.integers(156, 160), _of(["y", "€", '"', "\nz"])
    ),
    st.binary(min_size=1, max_size=160),
)
WRITERS = _of([1024, 1024, 1024, 1025, 1025, 0, 1, 2, 3, 1088, 1279])
BACK = _of([1, 1, 1, 2, 2, 3, 5, 0, 99])
SCORES = st.one_of(st.floats(0, 1, width=32), _of([0, 1, 1 / 128]))
KINDS = st.integers(1, 7)

MESSAGES = st.one_of(
    st.builds(message, KINDS, TEXTS, writer=WRITERS),
    st.builds(message, st.just(FINDING), WORDS, writer=WRITERS, provenance=st.integers(1, 4)),
    st.builds(
        lambda kind, first, second, writer: message(kind, f"{first}\n{second}", writer=writer),
        _of([HANDOFF, COST]),
        WORDS,
        st.one_of(_of(["ready", "blocked", "draft", "", "ready\n", "Ready"]), WORDS),
        WRITERS,
    ),
    st.builds(message, KINDS, writer=WRITERS, writer_seq=_of([1, 2, 3, 7, 100, 2**31, 2**32 - 1])),
)
RELATIONS = st.one_of(
    st.builds(message, st.just(RANK), WORDS, writer=WRITERS, re=BACK, score=SCORES),
    st.builds(message, st.just(ANSWER), TEXTS, writer=WRITERS, re=BACK),
    st.builds(message, KINDS, TEXTS, writer=WRITERS, re=BACK, corrects=BACK),
)
DOUBTFUL = st.one_of(
    st.builds(message, KINDS, _of(["", " ", "\n", "\t\r\n", "\xa0", "\n \nx", " \nready"]), writer=WRITERS),
    st.builds(message, KINDS, writer=_of([4, 1023, 1280, 65_536 + 1024, 2**32 - 1])),
    st.builds(message, KINDS, provenance=_of([0, 4, 5, 255])),
    st.builds(message, st.just(RANK), re=BACK, score=_of([-1e-30, 1.0000001, "nan", "inf", "-inf", "-0.0"])),
    st.builds(message, KINDS, cut=_of([0, 31, 32, 33])),
    st.builds(message, KINDS, length=_of([0, 1, 5, 161, 2**32 - 1])),
    st.builds(message, _of([0, 8, 255])),
    st.builds(message, KINDS, writer_seq=st.just(0)),
)
SLOTS = _of([0, 1, 255])
EVENTS = st.one_of(
    st.builds(record, st.just(RecordType.CONSOLE), TEXTS, st.just(3), flags=_of([0, 0, 2])),
    st.builds(record, st.just(RecordType.NOTE), st.one_of(TEXTS, st.just("n" * 191 + "!")), WRITERS),
    st.builds(
        scenarios.task, _of([0, 1, 2, 3, 4, 4, 5, 6]), WORDS.map(str.encode), SLOTS, _of([0, 2**32 - 1])
    ),
    st.builds(scenarios.agent, st.integers(1, 4), SLOTS),
    st.builds(scenarios.sequence, st.integers(1, 4), _of([0, 195, 2**64 - 1])),
    st.builds(scenarios.setting, _of([0, -7000, 12_345]), _of([1, 10_000])),
    st.builds(scenarios.token),
)


def _step(op: str, **fields: st.SearchStrategy[object]) -> st.SearchStrategy[Step]:
    return st.fixed_dictionaries({"op": st.just(op), **fields})


DAY_US = 86_400 * 10**6
TIME = st.one_of(
    _step("sample", ago_us=st.integers(-(10**8), 10**8)),
    _step("clock", by_us=_of([1, 999, 1000, 999_999, -5 * 10**6, DAY_US, -DAY_US, 300 * DAY_US])),
    _step("midnight", by_ms=_of([-1, 0, 1])),
)
_LINES = st.builds(
    scenarios.earlier_line, _of(["agent-0", "agent-1", "system", "agent-255"]), _of([1, 2, 9, 2**32])
)
RUNS = st.one_of(
    _step("start", same_boot=st.booleans(), small_ring=st.booleans()),
    _step("start", derive=_of(["bus", "bus,sequence", "console,note", "note,sequence", "none"])),
    _step("zone", name=_of(list(ZONES))),
    st.builds(
        lambda line, cut: scenarios.append(line[:cut]), _LINES, st.one_of(st.none(), st.integers(1, 175))
    ),
    _of(["\n", "not json\n", "{}\n", "\0\0\0\0", "x" * 9000 + "\n"]).map(scenarios.append),
)
TRANSPORT = st.one_of(
    _step("skip", distance=_of([1000, WINDOW - 1, WINDOW, WINDOW + 1])),
    _step("gap"),
    _step("invalid", field=_of(list(CORRUPTIONS))),
)

MOVES: Moves = [
    (10, MESSAGES),
    (8, RELATIONS),
    (4, DOUBTFUL),
    (6, EVENTS),
    (4, st.just(scenarios.TICK)),
    (4, TIME),
    (2, RUNS),
    (1, TRANSPORT),
]
