"""The results file, the list of survivors, and the figures drawn from the two."""

import json
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from benchmarks.mutation.bench import BROKEN_RULE, NO_VERDICT, Result
from benchmarks.mutation.population import Mutant

SURVIVORS = Path(__file__).with_name("survivors.toml")
EQUIVALENT, ALLOWED, MISSED = KINDS = ("equivalent", "allowed", "missed")
KILLS = (BROKEN_RULE, NO_VERDICT)

Row = dict[str, Any]


def read_survivors(path: Path = SURVIVORS) -> dict[str, Row]:
    listed: dict[str, Row] = tomllib.loads(path.read_text("utf-8"))
    for name, entry in listed.items():
        if entry.get("kind") not in KINDS or not entry.get("reason"):
            raise SystemExit(f"{path}: {name} needs a reason, and a kind out of {', '.join(KINDS)}")
    return listed


class Results:
    """One JSON line for each mutant that was run. The first line of a mutant is its first pass."""

    def __init__(self, path: Path) -> None:
        self._path = path
        rows = [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
        self.first: dict[str, Row] = {row["id"]: row for row in reversed(rows)}
        self.latest: dict[str, Row] = {row["id"]: row for row in rows}

    def add(self, mutant: Mutant, result: Result, seconds: float) -> None:
        row = {
            "id": mutant.id,
            "profile": mutant.profiles[0],
            "where": mutant.where,
            "change": mutant.change(),
        }
        self.latest[mutant.id] = whole = {
            **row,
            "outcome": result.outcome,
            "detail": result.detail,
            "seconds": round(seconds, 1),
        }
        self.first.setdefault(mutant.id, whole)
        with self._path.open("a") as file:
            print(json.dumps(whole), file=file)


def table(rows: Sequence[Row], listed: Mapping[str, Row]) -> Iterator[str]:
    columns = ("mutants", BROKEN_RULE, "of which broken replies", NO_VERDICT, *KINDS, "unlisted")
    yield f"| profile | {' | '.join(columns)} | killed |"
    yield "|---" * (len(columns) + 2) + "|"
    for profile in [*dict.fromkeys(row["profile"] for row in rows), "all"]:
        counts: Counter[str] = Counter()
        for row in (row for row in rows if profile in (row["profile"], "all")):
            kind = listed.get(row["id"], {}).get("kind", "unlisted")
            counts.update(["mutants", row["outcome"] if row["outcome"] in KILLS else kind])
            # The mutant raised an exception or died, which takes no model to notice.
            counts[columns[2]] += row["outcome"] == BROKEN_RULE and ".harness." in row["detail"]
        killed, counted = sum(counts[each] for each in KILLS), counts["mutants"] - counts[EQUIVALENT]
        figures = " | ".join(str(counts[column]) for column in columns)
        yield f"| {profile} | {figures} | {killed}/{counted} = {killed / max(counted, 1):.0%} |"


def disagreements(rows: Sequence[Row], listed: Mapping[str, Row], population: Set[str]) -> Iterator[str]:
    for name in sorted(listed.keys() - population):
        yield f"{name} is listed, but its code has changed"
    for row in rows:
        if row["outcome"] in KILLS and row["id"] in listed:
            yield f"{row['id']} is listed, but is killed: {row['detail']}"
        elif row["outcome"] not in KILLS and row["id"] not in listed:
            yield "\n    ".join(
                [f"{row['id']} in {row['where']} is not listed: {row['outcome']}", *row["change"]]
            )
