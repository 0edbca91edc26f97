"""Checking values against the project's schemas. jsonschema-rs scans, and the slower jsonschema explains."""

import json
from functools import cache
from typing import Any

import jsonschema_rs

import busschemas
from busspec.text import clipped, shown


@cache
def schema(name: str) -> Any:
    """`group/name`, or `group/name#DEFINITION` for one of a file's `$defs`."""
    file, _, definition = name.partition("#")
    whole = busschemas.load(file)
    if not definition:
        return whole
    if definition not in whole["$defs"]:
        raise LookupError(f"the schema {file} does not define {definition}")
    return {"$schema": whole["$schema"], "$defs": whole["$defs"], "$ref": f"#/$defs/{definition}"}


@cache
def scanner(name: str) -> jsonschema_rs.Draft202012Validator:
    return jsonschema_rs.Draft202012Validator(schema(name))


def fits(name: str, value: Any) -> bool:
    """As `problem`, for a caller that may have a million misfits and will explain few."""
    try:
        return scanner(name).is_valid(value)
    except (ValueError, SystemError):  # half a surrogate pair cannot be handed to Rust
        return scanner(name).is_valid(
            json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        )


def problem(name: str, value: Any) -> str | None:
    """Why the value does not fit the schema, if it does not."""
    return misfit(schema(name), scanner(name), value)


def first_problem(name: str, value: Any) -> str | None:
    """As `problem`, for stored files, which may all be wrong. The scanner explains, unless it has to weigh choices."""
    try:
        scanner(name).validate(value)
    except jsonschema_rs.ValidationError as error:
        if error.schema_path[-1:] not in (["anyOf"], ["oneOf"]):
            place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in error.instance_path)
            found = f", not {shown(error.instance)}" if error.schema_path[-1:] == ["const"] else ""
            return f"at ${clipped(place)}: {clipped(error.message)}{found}"
    except (ValueError, SystemError):
        pass
    else:
        return None
    return problem(name, value)


def misfit(wanted: Any, quick: jsonschema_rs.Draft202012Validator, value: Any) -> str | None:
    """`quick` is the scanner of the schema `wanted`."""
    try:
        if quick.is_valid(value):
            return None
    except (ValueError, SystemError):  # half a surrogate pair cannot be handed to Rust; Python decides
        pass
    import jsonschema  # a tenth of a second, which a run with no fault never needs

    error = jsonschema.exceptions.best_match(jsonschema.Draft202012Validator(wanted).iter_errors(value))
    return None if error is None else f"at {error.json_path}: {clipped(error.message)}"
