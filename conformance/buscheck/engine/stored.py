"""What users keep between runs: a folder of replay files, and a list of known failures."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from buscheck import files, schemas
from buscheck.engine import catalog, replays
from buscheck.engine.outcome import Failure
from buscheck.engine.replays import Saved
from buscheck.errors import UsageError
from buscheck.targets.replies import parse_json

DIRECTORY = "buscheck-failures"


def load(path: str | Path) -> Saved:
    return replays.admit(files.read_json(str(path), "suite/replay", "a replay file"), str(path))


def load_all(path: str) -> list[Saved]:
    """A file, or every JSON file of a folder."""
    paths = sorted(Path(path).glob("*.json")) if Path(path).is_dir() else [Path(path)]
    if not paths:
        raise UsageError(f"{path} has no replay files")
    return [load(each) for each in paths]


class Folder:
    """A file for each cause: `RULE.json`, `RULE.2.json` and so on. Files of other names are left alone."""

    def __init__(self, directory: str = DIRECTORY, seed: int | None = None) -> None:
        self._directory, self._seed = Path(directory), seed
        self._drafts: dict[Path, Failure] = {}

    def saved(self) -> list[Saved]:
        paths = sorted(self._directory.glob("*.json"))
        return [load(each) for each in paths if re.sub(r"\.[0-9]+$", "", each.stem) in catalog.rules()]

    def save_draft(self, failure: Failure) -> str:
        """A failure that has just been found. It replaces nothing from an earlier run."""
        for path in self._paths(failure.rule):
            draft = self._drafts.get(path)
            if not path.exists() or (
                draft and failure.explains(draft) and len(failure.steps) < len(draft.steps)
            ):
                self._drafts[path] = failure
                return self._write(path, failure)
            if (draft and draft.explains(failure)) or (self._held(path) or {}).get("steps") == failure.steps:
                break
        return str(path)

    def drop_drafts(self) -> None:
        while self._drafts:
            self._drafts.popitem()[0].unlink(missing_ok=True)

    def save(self, failure: Failure) -> str:
        """In place of a file that shows the same cause in as many steps or more."""
        for path in self._paths(failure.rule):
            held = self._held(path)
            is_same = held and held["model"] == failure.model and set(failure.cause) <= set(held["cause"])
            if not path.exists() or (held and is_same and len(failure.steps) <= len(held["steps"])):
                break
        return self._write(path, failure)

    def _paths(self, rule: str) -> Iterator[Path]:
        return (self._directory / f"{rule}{f'.{number}' * (number > 1)}.json" for number in count(1))

    def _held(self, path: Path) -> Saved | None:
        with suppress(UsageError):
            return load(path)
        return None

    def _write(self, path: Path, failure: Failure) -> str:
        text = json.dumps({"format": 1, "seed": self._seed, **failure.as_json()}, indent=2)
        files.replace_text(path, f"{text}\n")
        return str(path)


def read_expected(path: str) -> tuple[list[str], list[Saved]]:
    """The rules that are listed whole, and the causes. A line has a rule's id, and for a cause its steps as JSON."""
    rules, causes = [], []
    for number, line in enumerate(re.split(r"\r\n?|\n", files.read_text(path)), 1):
        if not (entry := re.fullmatch(r"\s*([^\s#{]+)\s*(\{.*)", line, re.DOTALL)):
            rules.append(line.partition("#")[0].strip())
            continue
        place = f"{path}:{number}"
        try:
            fields, end = json.JSONDecoder().raw_decode(entry[2])
            parse_json(entry[2][:end] + entry[2][end:].partition("#")[0])
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{place} is not a rule and a cause: {error}") from None
        if problem := schemas.problem("suite/replay", stored := {**fields, "format": 1, "rule": entry[1]}):
            raise UsageError(f"{place} is not a rule and a cause: {problem}")
        causes.append(replays.admit(stored, place))
    return list(dict.fromkeys(filter(None, rules))), causes


def expected_text(rules: Iterable[str], causes: Iterable[dict[str, Any]]) -> str:
    lines = ["# Known failures, for `buscheck run --expect`. Delete a line when its cause is mended.", *rules]
    for each in sorted(causes, key=lambda each: (each["rule"], each["model"], each["cause"])):
        flags = {
            name: not usual
            for name, usual in (("died", False), ("repeatable", True))
            if each.get(name, usual) != usual
        }
        fields = {"cause": ", ".join(each["cause"]), "model": each["model"], **flags, "steps": each["steps"]}
        lines.append(f"{each['rule']} {json.dumps(fields)}")
    return "\n".join(lines) + "\n"
