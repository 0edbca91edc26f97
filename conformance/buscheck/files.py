"""Reading the files that users name on the command line, and writing those that they ask for."""

import os
from pathlib import Path
from typing import Any

from buscheck import schemas, signals
from buscheck.errors import UsageError
from buscheck.targets.replies import parse_json

MAX_BYTES = 64 * 1024 * 1024


def read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"{path} is over {MAX_BYTES >> 20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8") from None


def read_json(path: str, schema: str, kind: str) -> Any:
    try:
        value = parse_json(read_text(path))
    except ValueError as error:
        raise UsageError(f"{path} is not {kind}: {error}") from None
    if problem := schemas.problem(schema, value):
        raise UsageError(f"{path} is not {kind}: {problem}")
    return value


def check_writable(path: str) -> None:
    """Find out before a long run, not after it, that its report has nowhere to go."""
    try:
        existed = Path(path).exists()
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        open(path, "ab").close()
        if not existed:
            Path(path).unlink()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def write_text(path: str | Path, text: str) -> None:
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def replace_text(path: Path, text: str) -> None:
    """For a file that a later run reads, and so must never find half written."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with signals.held():
        write_text(draft, text)
        try:
            draft.replace(path)
        except OSError as error:
            draft.unlink()
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
