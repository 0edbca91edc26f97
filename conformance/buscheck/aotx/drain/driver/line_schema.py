"""What the schema `drain/line` says of a line, for the spec to judge."""

from buscheck import schemas
from busspec.aotx.drain.judges.lines import Misfit
from busspec.aotx.drain.judges.verdicts import Json

_DETAILS = {
    "const": "expected_value",
    "enum": "options",
    "type": "types",
    "minimum": "limit",
    "maximum": "limit",
    "required": "property",
    "dependentRequired": "property",
    "additionalProperties": "unexpected",
}
"""Where jsonschema-rs keeps the detail of each keyword's errors."""


def misfits(value: Json) -> list[Misfit]:
    scanner = schemas.scanner("drain/line")
    found: list[Misfit] = []
    try:
        if scanner.is_valid(value):
            return found
        for error in scanner.iter_errors(value):
            keyword = str(error.schema_path[-1])
            detail = getattr(error.kind, _DETAILS[keyword]) if keyword in _DETAILS else None
            found.append(Misfit(error.instance_path, keyword, error.instance, detail))
    except (ValueError, SystemError):  # which of the two depends on the library's version
        raise ValueError("half a surrogate pair") from None
    return found
