"""One line of a bus file, judged by itself."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from busspec.aotx.drain import envelope, kinds, references
from busspec.aotx.drain.judges.verdicts import Json, shown
from busspec.model import Holds


class Misfit(NamedTuple):
    """One way in which a line does not fit the JSON Schema `drain/line`."""

    path: str
    field: str
    keyword: str
    value: object
    message: str


Schema = Callable[[Json], Sequence[Misfit]]


def check_line(raw: bytes, schema: Schema) -> tuple[Json | None, list[Holds]]:
    """The line's value, if it is a JSON object, and all that is wrong with it."""
    faults: list[Holds] = []
    if (value := _plainly_valid(raw, schema)) is None:
        try:
            value = parse(raw)
            faults = _explain(schema(value))
        except ValueError as error:
            return None, [Holds(envelope.JSON, False, "one JSON object", f"{error}: {shown(raw, 120)}")]
    if not faults:
        try:
            datetime.fromisoformat(value["ts"])
        except ValueError:
            faults.append(Holds(envelope.TIME, False, "a date that exists", shown(value["ts"])))
        if value["type"] == "finding" and value["body"]["id"] != (own := f"{value['agent']}-{value['seq']}"):
            faults.append(Holds(kinds.FINDING, False, f"the id {own}", shown(value["body"]["id"])))
    return value, faults


def _plainly_valid(raw: bytes, schema: Schema) -> Json | None:
    """The usual line, quickly. The schema rules out deep nesting, and the count a field given twice."""
    try:
        text = raw.decode()
        value: Json
        value, end = _PLAIN_DECODER.raw_decode(text)
        if end + 1 == len(text) <= 4096 and text[end] == "\n" and not schema(value):
            is_plain = type(value["seq"]) is int and type(value["body"]["tick"]) is int
            return value if is_plain and text.count('":') == len(value) + len(value["body"]) else None
    except (ValueError, RecursionError):
        pass
    return None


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
        cut = raw.startswith(b'{"v":1') and not raw.rstrip().endswith(b"}}")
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


def _explain(misfits: Sequence[Misfit]) -> list[Holds]:
    faults: dict[tuple[str, str], Holds] = {}
    for path, field, keyword, value, message in misfits:
        if keyword == "additionalProperties":
            rule = envelope.NO_EXTRAS
        elif field in _RULE_OF_FIELD:
            rule = _RULE_OF_FIELD[field]
        elif keyword in ("type", "required"):
            rule = envelope.SHAPE
        elif value == "" and _RULE_OF_VALUE.get(field) is kinds.BLANK_TEXT:
            rule = kinds.EMPTY_TEXT
        else:
            rule = _RULE_OF_VALUE.get(field, envelope.SHAPE)
        found = ascii(message[:200])[1:-1] if keyword != "pattern" else shown(value, 80)
        wanted = _FORMS.get(field, "as its schema says") if keyword == "pattern" else "as its schema says"
        faults.setdefault((rule.id, field), Holds(rule, False, f"{path or 'the line'} {wanted}", found))
    return list(faults.values())


_FORMS = {
    "agent": "to name a known writer",
    "ts": "to be like 2000-01-01T00:00:00.000+00:00",
    "boot": "to be 16 hexadecimal digits",
    "unresolved": "to be one or two record sequences",
    **dict.fromkeys(["id", "re", "corrects"], "to be an id like agent-0-1"),
    **dict.fromkeys(["claim", "basis", "text"], "to be more than white space"),
}
