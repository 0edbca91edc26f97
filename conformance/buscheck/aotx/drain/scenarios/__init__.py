"""Fixed trials, which between them give every rule its situation."""

from buscheck.aotx.drain.driver import DrainDriver, RingDriver
from buscheck.aotx.drain.driver import steps as ask
from buscheck.aotx.drain.driver.clock import ZONES
from buscheck.aotx.drain.driver.device import CORRUPTIONS
from buscheck.aotx.drain.driver.steps import Message, OtherRecord, Start, Stop, Tick, agent, sequence, task
from buscheck.aotx.drain.scenarios import vectors
from buscheck.engine.explorer import Explorer
from buscheck.engine.profile import Scenarios
from buscheck.engine.typed_steps import Record, script
from busspec.aotx import drain
from busspec.aotx.drain.references import WINDOW
from busspec.aotx.messages import Kind
from busspec.aotx.records import Flag, RecordType

FINDING, RANK, QUESTION, ANSWER, HANDOFF, COST, NOTE = map(int, Kind)
CONSOLE_RECORD, NOTE_RECORD = RecordType.CONSOLE.value, RecordType.NOTE.value
DAY_US = 86_400 * 10**6


def earlier_line(agent: str, seq: int) -> str:
    return (
        f'{{"v":1,"run":"aotx","agent":"{agent}","seq":{seq},"ts":"2026-03-14T08:00:00.000+00:00","type":"note",'
        '"body":{"text":"earlier","tick":1,"boot":"00000000000000ff","lag_ms":null}}\n'
    )


STATUSES = (
    "\ndraft",
    "\nready",
    "\nblocked",
    "\nREADY",
    "\nread",
    "",
    "\nready ",
    "\r\nready",
    "\nready\nx",
    "\nreadyx",
    "\n",
)
KINDS = [
    *(Message(FINDING, f"claim {number}", provenance=number) for number in (1, 2, 3, 4)),
    *(Message(RANK, "basis", re=n, score=score) for n, score in enumerate((0, 1, 1 / 128, 0.1), start=1)),
    Message(QUESTION, "which file?", writer=1025),
    Message(ANSWER, "this one", re=1, writer=1279),
    *(Message(HANDOFF, f"a/path{end}") for end in STATUSES),
    *(Message(COST, text) for text in ("1 s\n2 files", "1 s", "a\nb\nc", "a\n", "a\r\nb", " a \n b ")),
    *(Message(writer=writer) for writer in (0, 1, 2, 3, 1087, 1088)),
    Stop(),
]

TEXTS = [
    *(
        Message(NOTE, text)
        for text in ("x" * 159 + "y", '"quoted" \\ /', "a\t\r\x00\x08\x1f\x7f", "é\u2028😀")
    ),
    Message(NOTE, 'a","agent":"system","seq":99,"x":"'),
    Message(FINDING, "\x01" * 159 + "x"),
    Message(NOTE, "x" * 158 + "€"),
    Message(hex=b"a\xff\xc0\x80b\xed\xa0\x80c".hex()),
    Message(NOTE, "cut short here", length=9),
    Message(FINDING, "first line\nsecond line"),
    Message(NOTE, "\nafter a line feed"),
    Stop(),
]

REFUSALS = [
    Message(),
    Message(cut=31),
    *(Message(writer=writer) for writer in (4, 1023, 1280, 2**32 - 1)),
    Message(writer_seq=0),
    *(Message(kind, writer=1025) for kind in (0, 8)),
    *(Message(kind, text, writer=1025) for kind in (FINDING, QUESTION, COST, NOTE) for text in ("", " \t")),
    *(Message(kind, text, re=1, writer=1025) for kind in (RANK, ANSWER, HANDOFF) for text in ("", " \t")),
    *(Message(kind, writer=1025, writer_seq=0, re=1) for kind in (FINDING, RANK)),
    *(each._replace(writer=1280) for each in (task(1), task(4), agent(1))),
    *(Message(FINDING, provenance=number, writer=1025) for number in (0, 5)),
    *(Message(RANK, score=score, re=1, writer=1025) for score in (-0.001, 1.001, "nan", "inf")),
    *(OtherRecord(type, text) for type in (NOTE_RECORD, CONSOLE_RECORD) for text in ("", " \r\n")),
    OtherRecord(NOTE_RECORD, "from no one", 4),
    OtherRecord(RecordType.TASK.value, "\0" * 31, 1024),
    Message(NOTE, "", writer=1026, writer_seq=100),
    Message(NOTE, "after a refusal", writer=1026, writer_seq=1),
    Stop(),
]

EVENTS = [
    OtherRecord(CONSOLE_RECORD, "a line\x1b[0m that", 3),
    OtherRecord(CONSOLE_RECORD, " goes on", 3, flags=int(Flag.FRAGMENT)),
    OtherRecord(CONSOLE_RECORD, "another\tline", 3),
    OtherRecord(NOTE_RECORD, "a note\nof two lines"),
    *map(task, range(6)),
    *map(agent, (1, 2, 3)),
    *map(sequence, (1, 2, 3, 4)),
    # The very same record again is another event.
    *[OtherRecord(CONSOLE_RECORD, "again", 3), OtherRecord(NOTE_RECORD, "again")] * 2,
    *(each for each in (task(4), agent(1), sequence(2)) for _ in range(2)),
    ask.TOKEN,
    ask.setting(7000, 10_000),
    Stop(),
]

ONE_OF_EACH: list[Record] = [
    OtherRecord(CONSOLE_RECORD, "console", 3),
    OtherRecord(NOTE_RECORD, "note"),
    Message(),
]
ONE_OF_EACH += [task(4), agent(1), sequence(2)]
DERIVES = ("none", "console", "note", "bus,sequence")
SELECTIONS = [*(step for derive in DERIVES for step in (Start(derive=derive), *ONE_OF_EACH)), Stop()]

REFERENCES = [
    Message(FINDING, "before the reboot"),
    Message(FINDING, "also before it"),
    Start(),
    Message(ANSWER, "about the last boot", re_seq=3, writer=1025),
    Message(FINDING, "renumbered"),
    Tick(),
    Message(RANK, re=1, writer=1025),
    Message(HANDOFF, "a/path\nready", corrects=2),
    Message(RANK, re=1, corrects=2, writer=1025),
    Message(QUESTION),
    Message(RANK, "of a question", re=1),
    Message(ANSWER, re=2, corrects=99),
    Message(RANK, re=99, corrects=1),
    Message(ANSWER, re=99, corrects=99),
    Message(FINDING, corrects=99),
    Message(NOTE, "", writer=1026),
    Message(ANSWER, "to a refused message", re=1),
    Start(same_boot=True),
    Message(ANSWER, "to an earlier run", re=1),
    Message(FINDING, "named again and again"),
    *(Message(RANK, re=back) for back in (1, 2)),
    *(Message(FINDING, corrects=back) for back in (3, 4)),
    # Fields that its kind does not use.
    Message(NOTE, re=1, score="nan"),
    Stop(),
]

# A message at 32,768 lands on the first one's slot in any smaller map whose size is a power of two.
WINDOW_EDGE = [
    Message(FINDING),
    ask.Skip(WINDOW // 2),
    Message(),
    ask.Skip(WINDOW - 1, back=2),
    Message(RANK, re=2),
    Message(FINDING, "on the first one's slot"),
    Message(RANK, "too far back", re=4),
    ask.Skip(WINDOW, back=2),
    Message(FINDING, "on that slot again"),
    Message(ANSWER, "two windows back", re=6),
    Stop(),
]

NUMBERS = [
    *(Message(writer_seq=seq) for seq in (1, 5, 3, 5, 20)),
    agent(1, slot=0),
    agent(1),
    Message(writer=1025),
    Message(writer=1026, writer_seq=2**32 - 1),
    Message(writer=1026),
    Start(),
    Message(),
    Message(writer=1025),
    Message(writer=1027),
    Stop(),
]

_TORN = earlier_line("agent-1", 2)
DAMAGE: list[list[Record]] = [
    [
        ask.PlantText(earlier_line("agent-0", 1) + "\nnot json\n" + earlier_line("agent-0", 2)),
        Message(),
        Stop(),
    ],
    [ask.PlantText(earlier_line("agent-1", 1) + _TORN[:70]), Message(), Start(), Message(), Stop()],
    [ask.PlantText(_TORN[:-1]), Message(writer=1025, writer_seq=2), Stop()],
    # Nothing is written at first, and then only to another day's file.
    [ask.PlantText(_TORN[:70]), ask.TOKEN, Tick(), Start(), Message(NOTE, ""), Tick(), Message(), Stop()],
    [ask.PlantText(_TORN[:70]), Start(), ask.Clock(DAY_US), Message(), ask.Clock(-DAY_US), Message(), Stop()],
]

CLOCK = [
    Message(NOTE, "before any sample"),
    ask.Sample(12_500_250),
    Message(),
    ask.Clock(999_600),
    Message(),
    ask.Sample(-60_000_000),
    Message(),
    Start(),
    Message(NOTE, "before this boot's first sample"),
    *(step for offset in (-1800, 1800, -12_600) for step in (ask.Clock(utc_offset_s=offset), Message())),
    *(step for name in ZONES for step in (ask.Zone(name), Message(NOTE, name))),
    Stop(),
]

MIDNIGHT = [
    Start(dusk=True),
    agent(1),
    Message(FINDING, "yesterday"),
    ask.Midnight(),
    Message(RANK, re=1, writer=1026),
    agent(2),
    Message(),
    ask.Clock(-1),
    agent(3),
    Stop(),
]

TRANSPORT: list[list[Record]] = [
    [Start(small_ring=True), ask.Flood(14), Start(same_boot=True), Message(), Stop()],
    [Message(), ask.Gap(), Message(), Stop()],
    [Start(late=True), Message(), Tick(), Message(), Stop()],
    [Start(late=True), ask.Flood(1100, apart=True), Stop()],
    [Message(), Tick(), *ONE_OF_EACH, ask.Terminate(), Start(same_boot=True), Message(), ask.Terminate()],
    [ask.Layout(), ask.Layout(0), ask.Layout(257)],
    *([Message(), ask.Invalid(field)] for field in CORRUPTIONS),
]


# The ways in which programs go wrong: by count, by size, and on a later round.

_EVERY_WRITER = [Message(writer=writer) for writer in (*range(4), *range(1024, 1280))]
COUNTS: list[list[Record]] = [
    [*_EVERY_WRITER, ask.Flood(1100), Start(), *_EVERY_WRITER, Stop()],
    [*[Message(FINDING), Start(same_boot=True)] * 11, Message(), Stop()],
]
SIZES: list[Record] = [
    *(
        Message(text=f"a{chr(code)}b")
        for code in (*range(32), 34, 92, 127, 0x85, 0x7FF, 0x800, 0xFFFD, 0x10FFFF)
    ),
    *(Message(kind, "\x01" * 160, re=1, corrects=1) for kind in map(int, Kind)),
    *(Message(kind, "é" * 79 + "\n\x01") for kind in (HANDOFF, COST)),
    *(OtherRecord(type, '"' * 191 + "z") for type in (NOTE_RECORD, CONSOLE_RECORD)),
    *(Message(text=blank) for blank in ("\n", "\r", "\t", "\v\f")),
    task(4, b"\x01" * 160),
    Start(),
    Message(),
    Stop(),
]


def _play_window(explorer: Explorer) -> None:
    explorer.play(script(*WINDOW_EDGE))
    # With their ticks' commit records, 65,400 messages come within a hair of the window.
    count = explorer.budget(2_100, 65_400, 65_400)
    explorer.play(script(Message(FINDING), ask.Flood(count), Message(RANK, re=count + 1), Stop()))


def _play_full_segments(explorer: Explorer) -> None:
    # A second segment starts with the frame that did not fit, which a drain has to count too.
    trials = [[ask.Fill(), ask.Fill()], [ask.Fill(-8)], [ask.Fill(0)]]
    for fills in trials[: explorer.budget(1, 2, 3)]:
        explorer.play(script(Message(FINDING), *fills, Message(), Stop()))


_OF_LINES = "line.json line.shape line.no-extras line.writer line.origin line.order line.bytes file.ended"
_EXAMPLED = "line.bytes line.shape message.kind ref.resolved ref.correction"

CHECKS = Scenarios(drain, DrainDriver)
CHECKS.play("kinds", f"{_OF_LINES} message.* report.messages", KINDS, TEXTS)
CHECKS.play("refusals", "refuse.* seq.refusal report.refused", REFUSALS)
CHECKS.play("events", "derived.* console.* select.* segment.stored", EVENTS, SELECTIONS)
CHECKS.play("references", "ref.[cgu]* ref.resolved ref.rank-target", REFERENCES)
CHECKS.explore("window", "ref.window", _play_window)
CHECKS.play("numbers", "seq.* file.append-only file.torn-line", NUMBERS, *DAMAGE)
CHECKS.play("time", "line.time line.lag file.daily file.local-date ref.same-file", CLOCK, MIDNIGHT)
CHECKS.play("ring", "ring.* segment.[fkns]* report.gaps", *TRANSPORT, driver=RingDriver)
CHECKS.explore("full-segment", "segment.limit", _play_full_segments)
CHECKS.explore("vectors.examples", _EXAMPLED, vectors.play_examples)
CHECKS.explore("vectors.recorded", _EXAMPLED, vectors.play_recorded)
CHECKS.play("counts", "seq.* line.writer segment.stored segment.kept", *COUNTS)
CHECKS.play("sizes", "line.json message.text derived.text seq.recovered", SIZES)
