"""What a line says, against what its record said."""

import json
import re
from typing import Any

from busspec.aotx.drain import derived, kinds, references
from busspec.aotx.drain.envelope import Content
from busspec.aotx.drain.judges.expectations import REQUIRED, Expectation
from busspec.aotx.drain.judges.verdicts import Json
from busspec.aotx.drain.text import TEXT as TEXT_RULE
from busspec.aotx.drain.text import decode
from busspec.aotx.messages import Kind, Message, Provenance
from busspec.aotx.records import RecordType
from busspec.rules import Rule

Comparison = tuple[Rule, bool, str]
"""A rule, whether it holds, and the field that shows it."""

_TEXT_FIELD = {"finding": "claim", "rank": "basis"}
_TYPES = {kind.value: kind.name.lower() for kind in Kind}
_PROVENANCES = {provenance.value: provenance.name.lower() for provenance in Provenance}
_RANK = Kind.RANK
_STRAY_BYTES = re.compile("[\udc80-\udcff]+")


def says(found: object, text: str, *, within: bool = False) -> bool:
    """Whether a string is this text, with anything at all for bytes that were not UTF-8."""
    if found == text:
        return True
    if not isinstance(found, str):
        return False
    pieces = [text] if text.isascii() else _STRAY_BYTES.split(text)
    if within:
        pieces = ["", *pieces, ""]
    if len(pieces) == 1:
        return False
    first, *middle, last = pieces
    position = len(first)
    for piece in middle:
        if (position := found.find(piece, position)) < 0:
            return False
        position += len(piece)
    return found.startswith(first) and found[position:].endswith(last)


def _says_with_padding(found: object, text: str, *, within: bool = False) -> bool:
    """A text length that runs past the body may be made up with zeros."""
    is_padded = isinstance(found, str) and found.startswith(text) and not found[len(text) :].strip("\0")
    return is_padded or says(found, text, within=within)


def type_of(message: Message, about: str | None) -> str:
    """`about` is the id that the line gives for a rank's or an answer's target."""
    return "note" if about is None and message.kind in references.REFERRING else _TYPES[message.kind]


def compare_message(
    source: Expectation, message: Message, type: str, gaps: list[int], body: Json
) -> list[Comparison]:
    """`type` and `gaps` follow from the references that the line resolved."""
    text, has = source.text or "", says if source.is_promised else _says_with_padding
    first, line_feed, second = text.partition("\n")
    stands_in = type == "note" and message.kind in references.REFERRING
    if type == "handoff":
        found = [
            (kinds.SPLIT if line_feed else TEXT_RULE, has(body.get("path"), first), "path"),
            (kinds.STATUS, body.get("status") == kinds.handoff_fields(text)[1], "status"),
        ]
    elif type == "cost":
        produced = body.get("produced")
        # A second field that is there but blank may count as none.
        is_right = (produced == "not stated" and not second.strip()) or (
            bool(line_feed) and has(produced, second)
        )
        found = [
            (kinds.SPLIT if line_feed else TEXT_RULE, has(body.get("consumed"), first), "consumed"),
            (kinds.SPLIT if line_feed else kinds.NOT_STATED, is_right, "produced"),
        ]
    else:
        field = _TEXT_FIELD.get(type, "text")
        whole = has(body.get(field), text, within=stands_in)
        cut = bool(line_feed) and not whole and has(body.get(field), first, within=stands_in)
        found = [(kinds.WHOLE_TEXT if cut else TEXT_RULE, whole, field)]
        if line_feed and whole:
            found.append((kinds.WHOLE_TEXT, True, field))
    if type == "finding":
        found.append(
            (kinds.FINDING, body.get("provenance") == _PROVENANCES[message.provenance], "provenance")
        )
    elif message.kind == _RANK and "score" in body:
        found.append((kinds.SCORE, _is_close(body["score"], message.score), "score"))
    if stands_in:
        found.append((references.GAP_FORM, body.get("kind") == _TYPES[message.kind], "kind"))
        if message.kind == _RANK:
            found.append((references.GAP_FORM, "score" in body, "score"))
    if gaps:
        found.append((references.GAP_FORM, body.get("unresolved") == ",".join(map(str, gaps)), "unresolved"))
    return found


def _is_close(found: Any, score: float) -> bool:
    return type(found) in (int, float) and -1 < found < 2 and abs(found - score) <= 1e-6


def compare_event(expectation: Expectation, content: Content, body: Json) -> list[Comparison]:
    record, rule = expectation.record, expectation.rule
    if expectation.text is not None:
        return [(rule, says(body.get("text"), expectation.text), "text")]
    wanted = fields_of(content)
    if content.type == "handoff":
        found = [(rule, body.get(field) == wanted[field], field) for field in ("path", "status")]
        result = decode(record.body[derived.TASK.size :][: derived.TASK.unpack_from(record.body)[5]])
        has = says if expectation.is_promised else _says_with_padding
        return [*found, (rule, has(body.get("note"), result), "note")] if result.strip() else found
    is_same = body.get("text") == wanted["text"]
    if record.type in (RecordType.AGENT, RecordType.SEQUENCE) and _EXAMPLES.match(wanted["text"]):
        return [(rule, is_same, "text")]
    return [(rule, True, "text")] * (expectation.need is REQUIRED) + [(derived.WORDING, is_same, "text")]


def fields_of(content: Content) -> Json:
    fields: Json = json.loads(f"{{{content.fields}}}")
    return fields


_EXAMPLES = re.compile(r"sequence done |agent \d+ spawned ")
"""The two derived notes whose wording the documents show."""
