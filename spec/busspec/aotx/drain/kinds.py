"""The seven kinds: which messages are refused, and what the others say.

The documents leave some messages open, and a drain may write or refuse them: a provenance on a kind that
takes none, a text length beyond the body, a score of -0, and a handoff or cost whose first field is blank.
"""

from collections.abc import Callable

from busspec.aotx.drain.envelope import Content
from busspec.aotx.drain.sources import bus_schema, journal_format, short_of
from busspec.aotx.drain.text import decode, escape, is_blank
from busspec.aotx.messages import WRITER_NAMES, Kind, Message, Provenance, unpack_message
from busspec.aotx.records import Record
from busspec.refusal import Refused
from busspec.rules import must, should

__all__ = ["REFUSALS", "admit", "check", "content", "cost_fields", "handoff_fields", "writer_name"]

# Refusals

_REFUSED = bus_schema("Refused output")

SHORT_BODY = must(
    "drain.refuse.short-body", "A record whose fixed body is shorter than 32 bytes gives no line.", _REFUSED
)
UNKNOWN_WRITER = must(
    "drain.refuse.unknown-writer", "A writer outside 0 to 3 and 1024 to 1279 gives no line.", _REFUSED
)
ZERO_SEQUENCE = must("drain.refuse.zero-sequence", "A writer sequence of 0 gives no line.", _REFUSED)
UNKNOWN_KIND = should(
    "drain.refuse.unknown-kind",
    "A kind outside 1 to 7 gives no line.",
    short_of(_REFUSED, "does not list it, though no line has a type for it"),
)
EMPTY_TEXT = must("drain.refuse.empty-text", "Empty text gives no line.", _REFUSED)
BLANK_TEXT = must("drain.refuse.blank-text", "Text that is only white space gives no line.", _REFUSED)
BAD_PROVENANCE = must(
    "drain.refuse.provenance", "A finding with a provenance outside 1 to 4 gives no line.", _REFUSED
)
BAD_SCORE = must("drain.refuse.score", "A rank with a score outside 0 to 1, or NaN, gives no line.", _REFUSED)

REFUSALS = {
    "short-body": SHORT_BODY,
    "unknown-writer": UNKNOWN_WRITER,
    "zero-sequence": ZERO_SEQUENCE,
    "unknown-kind": UNKNOWN_KIND,
    "empty-text": EMPTY_TEXT,
    "blank-text": BLANK_TEXT,
    "bad-provenance": BAD_PROVENANCE,
    "bad-score": BAD_SCORE,
}
"""The rule behind each reason for refusing. Every refusal raises the one `refused` counter."""

TWO_FIELDS = frozenset({Kind.HANDOFF, Kind.COST})
_PROVENANCES = {provenance.value: provenance.name.lower() for provenance in Provenance}
_FINDING, _RANK = Kind.FINDING, Kind.RANK


def writer_name(record: Record) -> str:
    if record.writer not in WRITER_NAMES:
        raise Refused("unknown-writer", f"writer {record.writer} has no name")
    return WRITER_NAMES[record.writer]


def admit(record: Record) -> tuple[str, Message]:
    """Who is speaking, and what they sent."""
    message = unpack_message(record.body)
    name = writer_name(record)
    if message.writer_seq == 0:
        raise Refused("zero-sequence", "a writer's messages count from 1")
    return name, message


def check(message: Message) -> str:
    """The text of a message that deserves a line."""
    kind = message.kind
    if kind not in _CONTENTS:
        raise Refused("unknown-kind", f"there is no kind {kind}")
    text = meaningful(message.text)
    if kind == _FINDING and message.provenance not in _PROVENANCES:
        raise Refused("bad-provenance", f"a finding cannot have provenance {message.provenance}")
    if kind == _RANK and not 0 <= message.score <= 1:
        raise Refused("bad-score", f"a score of {message.score} is outside 0 to 1")
    if kind in TWO_FIELDS and text[0] == "\n":
        raise Refused("empty-field", "the first field is empty")
    return text


def meaningful(data: bytes) -> str:
    text = decode(data)
    if is_blank(text):
        raise Refused("blank-text" if text else "empty-text", "the text says nothing")
    return text


# What each kind says

WRITTEN = must(
    "drain.message.written",
    "Each message that is not refused gives a line.",
    journal_format("The derived files"),
)
KIND = must(
    "drain.message.kind",
    "`type` is the name of the message's kind, from finding for 1 to note for 7.",
    bus_schema("The seven kinds"),
)
WHOLE_TEXT = should(
    "drain.message.whole-text",
    "A kind with one text field keeps its whole text, line feeds included.",
    short_of(
        bus_schema("The seven kinds"),
        "splits the kinds with two fields, and says nothing of a line feed in the others",
    ),
)
SPLIT = must(
    "drain.message.split",
    "A handoff or a cost is split into its two fields at the first line feed.",
    bus_schema("The seven kinds"),
)
FINDING = must(
    "drain.message.finding",
    "A finding carries its own id and the name of its provenance.",
    bus_schema("One line for each kind"),
)
SCORE = must(
    "drain.message.score", "A rank carries its score, to six decimals.", bus_schema("One line for each kind")
)
STATUS = must(
    "drain.message.status",
    "A handoff's status is its second field if that is draft, ready or blocked, and otherwise draft.",
    bus_schema("The seven kinds"),
)
NOT_STATED = must(
    "drain.message.not-stated",
    "A cost without a second field has produced `not stated`.",
    bus_schema("The seven kinds"),
)


def handoff_fields(text: str) -> tuple[str, str]:
    """The path and the status."""
    path, _, second = text.partition("\n")
    return path, second if second in ("draft", "ready", "blocked") else "draft"


def cost_fields(text: str) -> tuple[str, str]:
    """What was consumed, and what was produced."""
    consumed, _, produced = text.partition("\n")
    return consumed, produced or "not stated"


def content(message: Message, text: str, own_id: str, about: str | None) -> Content:
    """`about` is the id that a rank or an answer refers to. Without one, they are written as notes."""
    return _CONTENTS[message.kind](message, text, own_id, about)


def _finding(message: Message, text: str, own_id: str, about: str | None) -> Content:
    provenance = _PROVENANCES[message.provenance]
    return Content("finding", f'"id":"{own_id}","claim":"{escape(text)}","provenance":"{provenance}"')


def _rank(message: Message, text: str, own_id: str, about: str | None) -> Content:
    if about is None:
        return Content("note", f'"text":"{escape(text)}","kind":"rank","score":{message.score:.6f}')
    return Content("rank", f'"re":"{about}","score":{message.score:.6f},"basis":"{escape(text)}"')


def _question(message: Message, text: str, own_id: str, about: str | None) -> Content:
    return Content("question", f'"text":"{escape(text)}"')


def _answer(message: Message, text: str, own_id: str, about: str | None) -> Content:
    if about is None:
        return Content("note", f'"text":"{escape(text)}","kind":"answer"')
    return Content("answer", f'"re":"{about}","text":"{escape(text)}"')


def _handoff(message: Message, text: str, own_id: str, about: str | None) -> Content:
    path, status = handoff_fields(text)
    return Content("handoff", f'"path":"{escape(path)}","status":"{status}"')


def _cost(message: Message, text: str, own_id: str, about: str | None) -> Content:
    consumed, produced = cost_fields(text)
    return Content("cost", f'"consumed":"{escape(consumed)}","produced":"{escape(produced)}"')


def _note(message: Message, text: str, own_id: str, about: str | None) -> Content:
    return Content("note", f'"text":"{escape(text)}"')


_CONTENTS: dict[int, Callable[[Message, str, str, str | None], Content]] = {
    Kind.FINDING: _finding,
    Kind.RANK: _rank,
    Kind.QUESTION: _question,
    Kind.ANSWER: _answer,
    Kind.HANDOFF: _handoff,
    Kind.COST: _cost,
    Kind.NOTE: _note,
}
