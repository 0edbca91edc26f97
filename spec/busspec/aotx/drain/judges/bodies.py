"""What a line says, against what its record said."""

import json
import re
from collections.abc import Iterator

from busspec.aotx.drain import derived, kinds, references
from busspec.aotx.drain.envelope import Content
from busspec.aotx.drain.judges.expectations import REQUIRED, Expectation
from busspec.aotx.drain.judges.verdicts import Json
from busspec.aotx.drain.text import TEXT as TEXT_RULE
from busspec.aotx.drain.text import decode
from busspec.aotx.messages import Kind, Message
from busspec.aotx.records import RecordType
from busspec.rules import Rule

Comparison = tuple[Rule, bool, str, object]
"""A rule, whether it holds, the field, and the value that the field should have."""

_TEXT_FIELD = {"finding": "claim", "rank": "basis"}
_STRAY_BYTES = re.compile("[\udc80-\udcff]+")


def says(found: object, text: str, *, within: bool = False) -> bool:
    """Whether a string is this text, with anything at all for bytes that were not UTF-8."""
    if not isinstance(found, str):
        return False
    pieces = _STRAY_BYTES.split(text)
    if within:
        pieces = ["", *pieces, ""]
    if len(pieces) == 1:
        # A length that runs past the body may be made up with zeros.
        return found == text or (found.startswith(text) and not found[len(text) :].strip("\0"))
    first, *middle, last = pieces
    position = len(first)
    for piece in middle:
        if (position := found.find(piece, position)) < 0:
            return False
        position += len(piece)
    return found.startswith(first) and found[position:].endswith(last)


def compare_message(message: Message, text: str, content: Content, body: Json) -> Iterator[Comparison]:
    """A field that the line lacks is left to its schema."""
    wanted = json.loads(f"{{{content.fields}}}")
    first, line_feed, second = text.partition("\n")
    if message.kind == Kind.HANDOFF:
        yield kinds.SPLIT if line_feed else TEXT_RULE, says(body.get("path"), first), "path", wanted["path"]
        yield kinds.STATUS, body.get("status") == wanted["status"], "status", wanted["status"]
    elif message.kind == Kind.COST:
        rule, produced = kinds.SPLIT if line_feed else TEXT_RULE, body.get("produced")
        yield rule, says(body.get("consumed"), first), "consumed", wanted["consumed"]
        # A second field that is there but blank may count as none.
        unstated = produced == "not stated" and not second.strip()
        rule = kinds.SPLIT if line_feed else kinds.NOT_STATED
        yield rule, unstated or (bool(line_feed) and says(produced, second)), "produced", wanted["produced"]
    else:
        field = _TEXT_FIELD.get(content.type, "text")
        found, stands_in = body.get(field), "kind" in wanted
        whole = says(found, text, within=stands_in)
        cut = bool(line_feed) and not whole and says(found, first, within=stands_in)
        yield kinds.WHOLE_TEXT if cut else TEXT_RULE, whole, field, wanted[field]
        if line_feed and whole:
            yield kinds.WHOLE_TEXT, True, field, wanted[field]
    if message.kind == Kind.FINDING:
        yield (
            kinds.FINDING,
            body.get("provenance") == wanted["provenance"],
            "provenance",
            wanted["provenance"],
        )
    if "score" in wanted and "score" in body:
        close = type(body["score"]) in (int, float) and -1e-6 <= min(body["score"], 2) - message.score <= 1e-6
        yield kinds.SCORE, close, "score", wanted["score"]
    for field in ("kind", "score", "unresolved") if "kind" in wanted else ("unresolved",):
        if field in wanted:
            holds = field in body and (field == "score" or body[field] == wanted[field])
            yield references.GAP_FORM, holds, field, wanted[field]


def compare_event(expectation: Expectation, content: Content, body: Json) -> Iterator[Comparison]:
    wanted = json.loads(f"{{{content.fields}}}")
    record, rule = expectation.record, expectation.rule
    if expectation.text is not None:
        yield rule, says(body.get("text"), expectation.text), "text", wanted["text"]
    elif rule is derived.TASK_DONE:
        yield rule, body.get("path") == wanted["path"], "path", wanted["path"]
        yield rule, body.get("status") == "ready", "status", "ready"
        result = decode(record.body[derived.TASK.size :][: derived.TASK.unpack_from(record.body)[5]])
        if result.strip():
            yield rule, says(body.get("note"), result), "note", wanted["note"]
    else:
        is_example = record.type in (RecordType.AGENT, RecordType.SEQUENCE) and _EXAMPLES.match(
            wanted["text"]
        )
        if expectation.need is REQUIRED and not is_example:
            yield rule, True, "text", wanted["text"]
        yield (
            rule if is_example else derived.WORDING,
            body.get("text") == wanted["text"],
            "text",
            wanted["text"],
        )


_EXAMPLES = re.compile(r"sequence done |agent \d+ spawned ")
"""The two derived notes whose wording the documents show."""
