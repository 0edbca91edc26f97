"""End to end: the device's own records go through the drain, and the lines are validated."""

from collections.abc import Iterable, Iterator

from buscheck.aotx.device.appends import Accepted
from buscheck.aotx.device.record import Judgement
from buscheck.aotx.drain.lines import check_line
from busspec.aotx.device import latitude
from busspec.aotx.device.append import DRAIN_LINES
from busspec.aotx.drain.envelope import Instant
from busspec.aotx.drain.renderer import Renderer
from busspec.aotx.messages import TEXT_BYTES, WRITER_NAMES
from busspec.aotx.records import unpack_record
from busspec.refusal import Refused
from busspec.text import shown

NOW = Instant(946_684_800 * 10**9, 0)


def judged(boots: Iterable[dict[int, Accepted]]) -> Iterator[Judgement]:
    drain = Renderer()
    for messages in boots:
        drain.start_boot()
        for seq, (call, record) in messages.items():
            name = WRITER_NAMES[call.writer]
            try:
                problem = _problem(drain.render([unpack_record(record.data)], NOW), name)
            except Refused as refusal:
                problem = f"the drain refuses its whole block: {refusal}"
            if latitude.is_sound(call if len(call.text) <= TEXT_BYTES else call._replace(text=record.text)):
                yield Judgement(
                    DRAIN_LINES, not problem, f"for record {seq}, a valid line from {name}", problem
                )


def _problem(line: bytes, name: str) -> str:
    if not line:
        return "the drain writes no line"
    value, faults = check_line(line.removesuffix(b"\n"))
    if faults:
        return f"a line with {faults[0].observed}, which breaks {faults[0].rule.id}"
    return "" if value and value["agent"] == name else shown(line, 400)
