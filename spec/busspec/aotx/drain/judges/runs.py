"""One run of a drain: it starts, takes blocks and stops. Nearly everything is judged when it has stopped.

SIGTERM stops it as a closed ring does, with any exit status: the blocks that it has passed are owed their lines.
"""

from collections.abc import Sequence
from typing import NamedTuple

from busspec.aotx import drain
from busspec.aotx.drain import envelope, journal, kinds, report, ring, selections
from busspec.aotx.drain.judges import bodies, segments
from busspec.aotx.drain.judges.audit import Audit, Judged
from busspec.aotx.drain.judges.bus_directory import BusDirectory
from busspec.aotx.drain.judges.busfile import Line
from busspec.aotx.drain.judges.expectations import FORBIDDEN, REQUIRED, expect
from busspec.aotx.drain.judges.segments import Segment
from busspec.aotx.drain.judges.timing import Period
from busspec.aotx.drain.judges.verdicts import Json, Judging, Place, Verdicts, shown, verdict
from busspec.aotx.drain.state import Journal, Run
from busspec.aotx.drain.text import decode
from busspec.aotx.records import Record, RecordType
from busspec.harness import Reply
from busspec.model import Holds
from busspec.rules import Rule


def start(reply: Reply) -> Verdicts:
    yield Holds(drain.ANSWERS, reply.ok, "a drain that starts")


def start_on_another_layout(reply: Reply) -> Verdicts:
    """The reply is that to stopping it."""
    yield Holds(ring.LAYOUT_VERSION, reply.get("exit") == ring.EXIT_BAD_PREAMBLE, "exit status 2")


def rule_of_taking(run: Run) -> Rule:
    """What a drain breaks by refusing a valid block, or by ending at one."""
    return ring.GAP if run.gaps else drain.ANSWERS


def take(run: Run, reply: Reply) -> Verdicts:
    if not reply.ok or "exit" in reply.fields:
        yield Holds(rule_of_taking(run), False, "a valid block to be taken")


class Left(NamedTuple):
    """What a drain that has stopped left in its boot's directory."""

    segments: Sequence[Segment]
    console: bytes
    """What it added to `console.log`."""


def gave_up(before: Journal, run: Run, left: Left) -> bool:
    """Whether it lost blocks at a gap or a closed ring. Their lines are then missing for that reason alone."""
    new = segments.stored_blocks(run, left.segments)[len(before.stored) :]
    return new != run.blocks and segments.rule_of_going_on(run) is not journal.STORED


def stop(before: Journal, run: Run, reply: Reply, left: Left, bus: BusDirectory, audit: Audit) -> Verdicts:
    """`bus` has read the daily files to their ends, and `audit` has followed this boot's earlier runs."""
    yield from segments.judge(before, run, left.segments)
    if "exit" in reply.fields:
        yield from _ring(run, reply, left)
    if gave_up(before, run, left):
        return
    yield from _console(run, left.console, Place(f"{journal.boot_name(before.boot)}/console.log"))
    judged = yield from _lines(run, bus, audit)
    if not (run.invalid or judged.strays or bus.unreadable):
        yield from _counters(run, reply.get("counters", {}), judged)


def _ring(run: Run, reply: Reply, left: Left) -> Verdicts:
    yield Holds(
        ring.READ_ONLY, reply["untouched"], "only `cursor` to change", "other bytes of the ring changed"
    )
    if run.invalid:
        return
    if not run.is_terminated:
        yield Holds(ring.CLOSED, reply["exit"] == ring.EXIT_CLEAN, "exit status 0 once the ring is closed")
    if run.blocks and sum(each.size for each in left.segments) >= segments.framed_size(run.blocks):
        yield Holds(
            ring.CURSOR, reply["behind"] == 0, "`cursor` at `head`", f"{reply['behind']} bytes behind it"
        )
        expected = "each block in a segment by the time that `cursor` passes it"
        yield Holds(ring.CURSOR, not run.ran_ahead, expected, "a block that was stored only later")


def _console(run: Run, found: bytes, place: Place) -> Verdicts:
    records = [record for record, _ in run.records if record.type == RecordType.CONSOLE]
    # The documents do not say whether a record that gives no line is logged.
    if records and all(
        (each := expect(record, run.selected)) and each.need is REQUIRED for record in records
    ):
        log = journal.ConsoleLog()
        wanted = log.add(records) + log.close()
        ours, theirs = (decode(text.replace(b"\x7f", b" ")).split("\n") for text in (wanted, found))
        same = len(ours) == len(theirs) and all(map(bodies.says, theirs, ours))
        yield verdict(journal.CONSOLE, same, place, shown(wanted), found)


def _lines(run: Run, bus: BusDirectory, audit: Audit) -> Judging[Judged]:
    audit.selected = run.selected
    audit.excuse_missing, audit.targets.complete = bool(bus.unreadable), not bus.unreadable
    # By identity, since two records or two lines may be equal.
    times = {id(each): time for each, time in (*run.records, *bus.lines)}
    today = ""

    def period(record: Record, line: Line) -> Period:
        return Period(times[id(record)], times[id(line)], run.knows_offset)

    def notice_day(record: Record) -> None:
        nonlocal today
        if (day := envelope.day(envelope.timestamp(times[id(record)]))) != today:
            today = day
            audit.targets.may_forget()

    records, lines = [record for record, _ in run.records], [line for line, _ in bus.lines]
    judged = yield from audit.judge(records, lines, Place("bus"), period, notice_day)
    audit.restart()
    rendered = []
    if run.invalid:
        rendered = [line for line in judged.strays if line.tick == run.invalid_tick]
        yield Holds(ring.INVALID_BLOCK, not rendered, "no line from it", lambda: shown(rendered[0].raw))
    yield from audit.blame_strays(line for line in judged.strays if line not in rendered)
    return judged


def _counters(run: Run, counters: Json, judged: Judged) -> Verdicts:
    silent = [each for each, line in judged.outcomes if line is None]
    refusals = sum(
        each.need is FORBIDDEN
        and each.rule in kinds.REFUSALS.values()
        and selections.SELECTED_BY[each.record.type] <= run.selected
        for each in silent
    )
    manifests = sum(record.type == RecordType.MANIFEST for record, _ in run.records)
    messages = sum(each.record.type == RecordType.BUS for each, line in judged.outcomes if line)
    # A drain that takes over a ring cannot know which block should come first.
    is_resumed = bool(run.blocks) and segments.block_seq(run.blocks[0]) > 1
    for rule, name, least, most in (
        (report.REFUSED, "refused", refusals, len(silent) + manifests),
        (report.MESSAGES, "messages", messages, messages),
        (report.GAPS, "gaps", run.gaps - is_resumed, run.gaps + is_resumed),
    ):
        if name in counters and (least > 0 or counters[name] > most):
            expected = f"`{name}` {least}" + (f" to {most}" if most > least else "")
            yield verdict(
                rule, least <= counters[name] <= most, Place("the report"), expected, counters[name]
            )
