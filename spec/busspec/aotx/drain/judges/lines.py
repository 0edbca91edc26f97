"""One line of a bus file, judged by itself."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from busspec.aotx.drain import envelope, kinds, references
from busspec.aotx.drain.judges.timing import instant_of
from busspec.aotx.drain.judges.verdicts import Json, shown
from busspec.model import Words
from busspec.rules import Rule


@dataclass(slots=True)
class Misfit:
    """One way in which a line does not fit the JSON Schema `drain/line`."""

    path: Sequence[str | int]
    keyword: str
    value: object
    """What is at the path."""
    detail: Any
    """The keyword's constant, choices, types or limit; or the field that is missing, or those that are spare."""


Schema = Callable[[Json], Sequence[Misfit]]


Fault = tuple[Rule, Words, Words]
"""A broken rule, what it expected and what was found."""


def check_line(raw: bytes, schema: Schema) -> tuple[Json | None, list[Fault]]:
    """The line's value, if it is a JSON object, and all that is wrong with it."""
    try:
        value = _plain(raw) or parse(raw)
        if misfits := schema(value):
            return value, _explain(misfits)
    except ValueError as error:
        cause = str(error)
        return None, [(envelope.JSON, "one JSON object", lambda: f"{cause}: {shown(raw, 120)}")]
    faults: list[Fault] = []
    if instant_of(value["ts"]) is None:
        faults.append((envelope.TIME, "a date that exists", shown(value["ts"])))
    if value["type"] == "finding" and value["body"]["id"] != (own := f"{value['agent']}-{value['seq']}"):
        faults.append((kinds.FINDING, f"the id {own}", shown(value["body"]["id"])))
    return value, faults


def _plain(raw: bytes) -> Json | None:
    """What `parse` gives for the usual line, sooner. The counts rule out deep nesting and a field given twice."""
    if len(raw) > 4096:
        return None
    try:
        text = raw.decode()
        value: Json
        value, end = _PLAIN_DECODER.raw_decode(text)
        body = value["body"]
        is_plain = text[end:] == "\n" and type(value["seq"]) is int and type(body["tick"]) is int
    except (ValueError, RecursionError, LookupError, TypeError):
        return None
    if not is_plain or text.count('":') != len(value) + len(body):
        return None
    return value if "[" not in text or text.count("[") < 32 else None


def parse(raw: bytes) -> Json:
    """Raises ValueError, saying why, for anything but a JSON object within the limits."""
    if len(raw) > envelope.MAX_LINE_BYTES:
        raise ValueError(f"a line over {envelope.MAX_LINE_BYTES >> 20} MiB")
    try:
        value = _DECODER.decode(raw.decode())
        too_deep = raw.count(b"{") + raw.count(b"[") > envelope.MAX_NESTING and _too_deep(value)
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start + 1} is not UTF-8") from None
    except json.JSONDecodeError as error:
        cut = raw.startswith(b'{"v":1') and not raw.rstrip().endswith(b"}}") and is_torn(raw)
        cause = "a line cut short" if cut else f"not JSON at column {error.pos + 1}"
        raise ValueError("lines ended by a lone CR" if b"}\r{" in raw else cause) from None
    except RecursionError:
        too_deep = True
    if too_deep:
        raise ValueError(f"nesting over {envelope.MAX_NESTING}")
    if not isinstance(value, dict):
        raise ValueError("JSON, but no object")
    for holder, field in ((value, "seq"), (value.get("body"), "tick")):
        # To JSON, 7.0 is the integer 7.
        if (
            isinstance(holder, dict)
            and isinstance(number := holder.get(field), float)
            and number.is_integer()
        ):
            holder[field] = int(number)
    return value


_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+(?:"|\\?\Z)')
_OUTSIDE_STRINGS = re.compile(rb"\{[-+.0-9Eelnu,:\[\]{} ]*")


def is_torn(raw: bytes) -> bool:
    """Whether this is the beginning of a line and no more. After a power cut, zeros may stand for the rest."""
    written = raw.removesuffix(b"\n").rstrip(b"\0")
    if not written:
        return True
    if len(raw) > envelope.MAX_LINE_BYTES or not b'{"'.startswith(written[:2]):
        return False
    rest = _STRINGS.sub(b"", written)
    return bool(_OUTSIDE_STRINGS.fullmatch(rest)) and rest.count(b"}") < rest.count(b"{") <= 2


def _object(members: list[tuple[str, Any]]) -> Json:
    value = dict(members)
    if len(value) < len(members):
        raise ValueError("a field given twice")
    return value


def _no_constant(name: str) -> None:
    raise ValueError(f"{name}, which JSON lacks")


_PLAIN_DECODER = json.JSONDecoder(parse_constant=_no_constant)
_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_no_constant)


def _too_deep(value: object) -> bool:
    level = [value]
    for _ in range(envelope.MAX_NESTING):
        containers = (item.values() if isinstance(item, dict) else item for item in level if _nests(item))
        level = [member for container in containers for member in container]  # type: ignore[attr-defined]
    return any(map(_nests, level))


def _nests(value: object) -> bool:
    return isinstance(value, dict | list)


# The rule behind a field's value, where that is more than its shape.
_RULE_OF_VALUE = {
    "agent": envelope.WRITER,
    "ts": envelope.TIME,
    "type": kinds.KIND,
    "boot": envelope.ORIGIN,
    "claim": kinds.BLANK_TEXT,
    "basis": kinds.BLANK_TEXT,
    "text": kinds.BLANK_TEXT,
    "status": kinds.STATUS,
    "provenance": kinds.BAD_PROVENANCE,
    "score": kinds.BAD_SCORE,
    "re": references.RESOLVED,
}
# The rule behind a field that only some lines have.
_RULE_OF_FIELD = {
    "req": references.CORRECTION,
    "corrects": references.CORRECTION,
    "reason": references.CORRECTION,
    "unresolved": references.GAP_FORM,
    "kind": references.GAP_FORM,
}


def _explain(misfits: Sequence[Misfit]) -> list[Fault]:
    """One fault for each field and rule."""
    if len(misfits) > 1:
        misfits = [*{(_rule(each).id, _field(each)): each for each in reversed(misfits)}.values()][::-1]
    return [(_rule(each), partial(_wanted, each), partial(_found, each)) for each in misfits]


def _rule(misfit: Misfit) -> Rule:
    field, keyword = _field(misfit), misfit.keyword
    if keyword == "additionalProperties":
        return envelope.NO_EXTRAS
    if field in _RULE_OF_FIELD:
        return _RULE_OF_FIELD[field]
    if keyword in ("type", "required"):
        return envelope.SHAPE
    rule = _RULE_OF_VALUE.get(field, envelope.SHAPE)
    return kinds.EMPTY_TEXT if rule is kinds.BLANK_TEXT and misfit.value == "" else rule


_MISSING = ("required", "dependentRequired")


def _field(misfit: Misfit) -> str:
    if misfit.keyword in _MISSING:
        return str(misfit.detail)
    for part in reversed(misfit.path):
        if isinstance(part, str):
            return part
    return ""


def _wanted(misfit: Misfit) -> str:
    path, keyword, detail = misfit.path, misfit.keyword, misfit.detail
    subject = f"`{'.'.join(part for part in path if isinstance(part, str))}`" if path else "the line"
    if keyword in _MISSING:
        return f"{subject} to have `{detail}`"
    if keyword == "additionalProperties":
        return f"{subject} to have only the fields of its kind"
    if keyword in ("enum", "type"):
        choices = map(shown, detail) if keyword == "enum" else sorted(detail)
        return f"{subject} to be {'of type ' * (keyword == 'type')}{' or '.join(choices)}"
    if keyword in _DEMANDS:
        return f"{subject} {_DEMANDS[keyword].format(shown(detail))}"
    return f"{subject} {_FORMS.get(_field(misfit), 'as its schema says')}"


def _found(misfit: Misfit) -> str:
    if misfit.keyword == "additionalProperties":
        return f"also {shown(misfit.detail, 80).strip('[]')}"
    return "no such field" if misfit.keyword in _MISSING else shown(misfit.value, 80)


_DEMANDS = {
    "const": "to be {}",
    "minimum": "to be at least {}",
    "maximum": "to be at most {}",
}
_FORMS = {
    "agent": "to name a known writer",
    "ts": "to be like 2000-01-01T00:00:00.000+00:00",
    "boot": "to be 16 hexadecimal digits",
    "unresolved": "to be one or two record sequences",
    "corrects": 'to be a list of one id, like ["agent-0-1"]',
    "reason": "to have some text",
    **dict.fromkeys(["id", "re"], "to be an id like agent-0-1"),
    **dict.fromkeys(["claim", "basis", "text"], "to be more than white space"),
}
