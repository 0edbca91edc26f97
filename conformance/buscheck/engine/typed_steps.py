"""A step is stored as JSON and performed as a named tuple, whose defaults are the plainest values.

The class gives the op: `AgentAdd` is `agent-add`. One that serves several ops has a field `op` that lists them as a
`Literal`. A field whose name Python has taken ends in `_`, as `from_` does.
"""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import jsonschema_rs

from buscheck import schemas
from buscheck.engine.outcome import Step
from buscheck.errors import BadStep
from busspec.text import shown

Record = Any
"""An instance of one of a driver's types of step."""

Performer = Callable[[Any, Any], object]
"""Given a driver and a step."""

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


@cache
def ops(kind: type) -> tuple[str, ...]:
    listed = get_args(get_type_hints(kind).get("op"))
    return listed or (re.sub("(?<=.)([A-Z])", r"-\1", kind.__name__).lower(),)


def as_json(record: Record) -> Step:
    """Fields that have their defaults are left out."""
    kind: type = type(record)
    defaults = record._field_defaults
    given = {n: v for n, v in record._asdict().items() if n == "op" or n not in defaults or v != defaults[n]}
    return {"op": ops(kind)[0], **{name.removesuffix("_"): value for name, value in given.items()}}


def script(*records: Record) -> list[Step]:
    return [as_json(each) for each in records]


def performed_by(*functions: Performer) -> dict[type, Performer]:
    """A driver's `steps`. Each function performs the type of step that its `step` is annotated with."""
    return {each.__annotations__["step"]: each for each in functions}


def parse(step: Step, kinds: Collection[type]) -> Record:
    kind = _kind_of(step, kinds)
    if problem := schemas.misfit(schema(kind), _scanner(kind), step):
        fields = [name for name in schema(kind)["properties"] if name != "op"]
        hint = f"; it takes {', '.join(fields) or 'no fields'}" * bool(step.keys() - {"op", *fields})
        raise BadStep(f"{shown(step)} is wrong {problem}{hint}")
    if any(isinstance(each, float) and not math.isfinite(each) for each in step.values()):
        raise BadStep(f"{shown(step)} has a number that is not finite")
    wanted = schema(kind)["properties"]
    keys = ((field, key) for field in kind._fields if (key := field.removesuffix("_")) in step)
    return kind(**{field: _exact(step[key], wanted[key]) for field, key in keys})


def _exact(value: Any, wanted: dict[str, Any]) -> Any:
    """To a schema, `2.0` is an integer. A driver needs it to be one to Python too."""
    if not isinstance(value, float | list):
        return value
    options = {each.get("type"): each for each in wanted.get("anyOf", [wanted])}
    if isinstance(value, list):
        return [_exact(each, options["array"]["items"]) for each in value] if "array" in options else value
    return value if "number" in options or not wanted else int(value)


def plainer(step: Step, kinds: Collection[type]) -> Iterator[Step]:
    """The step with one field at a time put back to its default."""
    for field, default in _kind_of(step, kinds)._field_defaults.items():
        if field != "op" and step.get(key := field.removesuffix("_"), default) != default:
            yield {name: value for name, value in step.items() if name != key}


@cache
def schema(kind: Any) -> dict[str, Any]:
    fields = {name.removesuffix("_"): _schema_of(hint) for name, hint in get_type_hints(kind).items()}
    required = [name.removesuffix("_") for name in kind._fields if name not in kind._field_defaults]
    return {
        "type": "object",
        "properties": {"op": {"enum": list(ops(kind))}, **fields},
        "required": list(dict.fromkeys(["op", *required])),
        "additionalProperties": False,
    }


def file_schema(model: str, kinds: Iterable[type]) -> dict[str, Any]:
    """That of a replay file of one model, with every step spelt out. It is for editors and other languages."""
    whole = schemas.schema("suite/replay")
    steps = [{"description": " ".join(str(kind.__doc__).split()), **schema(kind)} for kind in kinds]
    own = {"model": {"const": model}, "steps": {**whole["properties"]["steps"], "items": {"oneOf": steps}}}
    return {**whole, "properties": whole["properties"] | own}


def _kind_of(step: Step, kinds: Iterable[type]) -> Any:
    known = {op: kind for kind in kinds for op in ops(kind)}
    if step.get("op") not in known:
        raise BadStep(f"there is no step {shown(step.get('op'))}; choose from {', '.join(known)}")
    return known[step["op"]]


@cache
def _scanner(kind: type) -> jsonschema_rs.Draft202012Validator:
    return jsonschema_rs.Draft202012Validator(schema(kind))


def _schema_of(hint: Any) -> dict[str, Any]:
    origin, inside = get_origin(hint), get_args(hint)
    if hint in (Any, object):
        return {}
    if origin is Literal:
        return {"enum": list(inside)}
    if origin in (Union, UnionType):
        return {"anyOf": [_schema_of(each) for each in inside]}
    if origin in (list, Sequence):
        return {"type": "array", "items": _schema_of(inside[0])}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": _schema_of(inside[1])}
    return {"type": _SCALARS[hint]}
