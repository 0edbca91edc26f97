"""End to end: a device's own records go through the spec's drain, and give valid lines."""

from busspec.aotx.device import admission
from busspec.aotx.device.state import Device
from busspec.aotx.drain.envelope import Instant
from busspec.aotx.drain.judges.lines import Schema, check_line
from busspec.aotx.drain.judges.verdicts import spoken
from busspec.aotx.drain.renderer import Renderer
from busspec.aotx.drain.sources import OPENING, bus_schema
from busspec.aotx.messages import TEXT_BYTES, WRITER_NAMES
from busspec.aotx.records import unpack_record
from busspec.model import Clauses, Holds
from busspec.refusal import Refused
from busspec.rules import must
from busspec.text import shown

DRAIN_LINES = must(
    "device.drain.lines",
    "The drain turns each sound message's record into one valid line, under its writer's name.",
    bus_schema(OPENING),
    follows=(
        "device.writer.stamped",
        "device.count.first",
        "device.record.header",
        "device.record.class",
        "device.record.length",
        "device.record.kind",
        "device.text.whole",
        "device.text.limit",
    ),
)

_ANY_TIME = Instant(946_684_800 * 10**9, 0)


def drain(device: Device, schema: Schema) -> Clauses:
    renderer = Renderer()
    for messages in (*device.earlier_boots, device.messages):
        renderer.start_boot()
        for seq, (call, record) in messages.items():
            name = WRITER_NAMES[call.writer]
            try:
                problem = _problem(renderer.render([unpack_record(record.data)], _ANY_TIME), name, schema)
            except Refused as refusal:
                problem = f"the drain refuses its whole block: {refusal}"
            if admission.is_sound(call if len(call.text) <= TEXT_BYTES else call._replace(text=record.text)):
                yield Holds(DRAIN_LINES, not problem, f"for record {seq}, a valid line from {name}", problem)


def _problem(line: bytes, name: str, schema: Schema) -> str:
    if not line:
        return "the drain writes no line"
    value, faults = check_line(line.removesuffix(b"\n"), schema)
    if faults:
        rule, _, found = faults[0]
        return f"a line with {spoken(found)}, which breaks {rule.id}"
    return "" if value and value["agent"] == name else shown(line, 400)
