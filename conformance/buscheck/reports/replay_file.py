"""A failure on disk, for `buscheck replay`."""

import json
from pathlib import Path
from typing import Any

from buscheck import files

DIRECTORY = "buscheck-failures"


def save(failure: dict[str, Any], seed: int | None, directory: str = DIRECTORY) -> str:
    path = Path(directory, f"{failure['rule']}.json")
    files.write_text(path, json.dumps({"format": 1, "seed": seed, **failure}, indent=2) + "\n")
    return str(path)


def load(path: str) -> Any:
    return files.read_json(path, "suite/replay", "a replay file")
