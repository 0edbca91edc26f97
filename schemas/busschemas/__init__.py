"""JSON Schemas, draft 2020-12. Each file stands alone and is named `group/name`, as in `queue/lease`."""

import json
from pathlib import Path
from typing import Any

__all__ = ["DIRECTORY", "load", "names"]

DIRECTORY = Path(__file__).parent


def names() -> list[str]:
    return sorted(f"{path.parent.name}/{path.stem}" for path in DIRECTORY.glob("*/*.json"))


def load(name: str) -> Any:
    return json.loads((DIRECTORY / f"{name}.json").read_bytes())
