"""Which calls are refused, which may be, and what a refusal leaves behind."""

from collections.abc import Container

from busspec.aotx.device import record
from busspec.aotx.device.state import Call, Device, Result, Written
from busspec.aotx.drain.sources import bus_schema, journal_format
from busspec.aotx.messages import FIRST_AGENT, SYSTEM_WRITERS, TEXT_BYTES, Kind, Provenance
from busspec.aotx.records import RecordType
from busspec.model import Becomes, Clauses, Holds, Like
from busspec.rules import Rule, must, should

# Who may write

WRITER_SYSTEM = must("device.writer.system", "Writers 0 to 3 can append.", bus_schema("The writer identity"))
WRITER_AGENTS = must(
    "device.writer.agents",
    "Writer 1024 + N can append, for every slot N that the device declares.",
    bus_schema("The writer identity"),
)
WRITER_UNUSED = must(
    "device.writer.unused", "Writers 4 to 1023 are refused.", bus_schema("The writer identity")
)
WRITER_BEYOND = must(
    "device.writer.beyond",
    "A writer past the last declared slot is refused.",
    bus_schema("The writer identity"),
)


def is_writer(writer: int, slots: int) -> bool:
    return writer < len(SYSTEM_WRITERS) or FIRST_AGENT <= writer < FIRST_AGENT + slots


def writer_rule(writer: int, slots: int) -> Rule:
    if is_writer(writer, slots):
        return WRITER_SYSTEM if writer < FIRST_AGENT else WRITER_AGENTS
    return WRITER_UNUSED if writer < FIRST_AGENT else WRITER_BEYOND


# What they may write

KIND_SEVEN = must(
    "device.kind.seven", "Each of the seven kinds can be appended.", bus_schema("The seven kinds")
)
KIND_UNKNOWN = must(
    "device.kind.unknown", "No record has a kind outside 1 to 7.", journal_format("The record bodies")
)
PROVENANCE_FINDING = must(
    "device.provenance.finding",
    "A finding is accepted with provenance 1 to 4, and refused with any other.",
    bus_schema("The writer identity"),
)
PROVENANCE_OTHERS = must(
    "device.provenance.others",
    "A message that is no finding is refused unless its provenance is 0.",
    bus_schema("The writer identity"),
)

KINDS = frozenset(Kind)
PROVENANCES = frozenset(Provenance)


REASONS = ("bad-writer", "bad-kind", "bad-provenance")


def objections(call: Call, slots: int) -> dict[str, Rule]:
    """Every reason to refuse the call, with its rule. A device may give any one of them."""
    found = {}
    if not is_writer(call.writer, slots):
        found["bad-writer"] = writer_rule(call.writer, slots)
    if call.kind not in KINDS:
        found["bad-kind"] = KIND_UNKNOWN
    if call.provenance not in (PROVENANCES if call.kind == Kind.FINDING else {0}):
        found["bad-provenance"] = PROVENANCE_FINDING if call.kind == Kind.FINDING else PROVENANCE_OTHERS
    return found


# What a device may refuse besides


def may_refuse(call: Call, messages: Container[int]) -> bool:
    """Whether a device may turn down a call that `objections` lets through.

    It may stop early what the drain would refuse or mangle, and what makes no sense. `messages` holds the
    record sequences of this boot's messages.
    """
    names_no_message = any(seq and seq not in messages for seq in (call.re_seq, call.corrects_seq))
    lacks_or_has_stray_target = (call.re_seq != 0) != (call.kind in record.REFERRING_KINDS)
    has_stray_score = call.kind != Kind.RANK and call.score != 0
    return (
        len(call.text) > TEXT_BYTES
        or not is_sound(call)
        or not record.is_utf8(call.text)
        or names_no_message
        or lacks_or_has_stray_target
        or has_stray_score
    )


def is_sound(call: Call) -> bool:
    """Whether every drain writes a line for it: its first field has words, and a rank's score is in range."""
    first_field = call.text[: TEXT_BYTES - 3].partition(b"\n")[0]
    has_words = bool(first_field.decode(errors="ignore").strip())
    return has_words and (call.kind != Kind.RANK or 0 <= call.score <= 1)


def must_accept(device: Device, call: Call) -> bool:
    return not objections(call, device.slots) and not may_refuse(call, device.messages)


def plainer_calls(call: Call) -> dict[Call, Rule]:
    """A refusal does not say which argument offended. The first of these that is accepted shows the broken rule."""
    kind_rule = PROVENANCE_FINDING if call.kind == Kind.FINDING else KIND_SEVEN
    suspects = [
        (call._replace(text=b"a"), record.TEXT_WHOLE),
        (call._replace(tick=0), record.RECORD_TICK),
        (call._replace(corrects_seq=0), record.RECORD_REFERENCES),
        (call._replace(score=0.5) if call.kind == Kind.RANK else call, record.RECORD_SCORE),
        (Call(call.writer, Kind.NOTE, b"a"), kind_rule),
        (Call(call.writer, Kind.QUESTION, b"a"), kind_rule),
    ]
    plainer: dict[Call, Rule] = {}
    for other, rule in suspects:
        if other != call:
            plainer.setdefault(other, rule)
    return plainer


# Refusing

REFUSAL_COUNTED = must(
    "device.refusal.counted",
    "Refusing a writer or a provenance raises a refusal counter.",
    bus_schema("The writer identity"),
)
REFUSAL_NO_RECORD = must(
    "device.refusal.no-record", "A refused message leaves no BUS record.", bus_schema("The writer identity")
)
REFUSAL_ONLY = should("device.refusal.only", "A message that is accepted whole raises no refusal counter.")


OTHER_RECORDS = 4
"""How many records of other types are looked past, for a message that should not be there."""


def is_record_of(call: Call, found: Written) -> bool:
    wanted = RecordType.BUS, call.writer, call.kind, call.provenance, call.tick
    return (found.type, found.writer, found.kind, found.provenance, found.tick) == wanted


def refused(device: Device, call: Call, result: Result) -> Clauses:
    if reasons := objections(call, device.slots):
        if len(reasons) == 1:
            [(reason, rule)] = reasons.items()
            yield Holds(
                rule, result.error == reason or result.error not in REASONS, f"a refusal with {reason}"
            )
        if "bad-kind" not in reasons:
            higher = Like("a higher sum", lambda refusals: refusals > device.refusals)
            yield Becomes(REFUSAL_COUNTED, ("refusals",), [higher], "a refusal counter to rise")
        yield Holds(
            REFUSAL_NO_RECORD,
            result.record is None,
            "no record",
            lambda: f"the message, as record {result.seq}",
        )
    elif not may_refuse(call, device.messages):
        other = result.accepted_instead
        yield Holds(
            plainer_calls(call)[other] if other else writer_rule(call.writer, device.slots), False, "a record"
        )
    elif len(call.text) > TEXT_BYTES:
        yield Holds(record.TEXT_LIMIT, True, "a refusal or a cut")


def accepted(device: Device, call: Call, result: Result) -> Clauses:
    if reasons := objections(call, device.slots):
        # The documents only say which kinds a record has, so a device may give a message another.
        given_a_kind = "bad-kind" in reasons and result.record is not None and result.record.kind in KINDS
        for reason, rule in reasons.items():
            yield Holds(rule, given_a_kind and reason != "bad-writer", "a refusal")
        return
    yield Holds(writer_rule(call.writer, device.slots), True, "a record")
    yield Holds(KIND_SEVEN, True, "a record")
    if call.kind == Kind.FINDING:
        yield Holds(PROVENANCE_FINDING, True, "a record")
    if not may_refuse(call, device.messages):
        yield Becomes(REFUSAL_ONLY, ("refusals",), [device.refusals], "no refusal counter to change")
