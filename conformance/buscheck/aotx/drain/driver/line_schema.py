"""What the schema `drain/line` says of a line, for the spec to judge."""

from buscheck import schemas
from busspec.aotx.drain.judges.lines import Misfit
from busspec.aotx.drain.judges.verdicts import Json


def misfits(value: Json) -> list[Misfit]:
    scanner, found = schemas.scanner("drain/line"), []
    for error in () if scanner.is_valid(value) else scanner.iter_errors(value):
        path = [part for part in error.instance_path if isinstance(part, str)]
        field = str(getattr(error.kind, "property", path[-1] if path else ""))
        found.append(Misfit(".".join(path), field, str(error.schema_path[-1]), error.instance, error.message))
    return found
