"""What changed between two reports, cause by cause."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from buscheck.engine.verdict import Report, Row, failures_of

Kind = Literal["broke", "mended", "not judged"]


class Change(NamedTuple):
    kind: Kind
    row: Row
    failure: dict[str, Any] | None = None


def changes(old: Report, new: Report) -> Iterator[Change]:
    """A rule that the old run did not judge is counted as broken since, if it fails now."""
    before, after = ({row["id"]: row for row in report["rules"]} for report in (old, new))
    for rule, row in (before | after).items():
        was, now = (failures_of(rows.get(rule, {})) for rows in (before, after))
        yield from (Change("broke", row, each) for each in now if not any(_alike(each, one) for one in was))
        if not after.get(rule, {}).get("checks"):
            yield from [Change("not judged", row)] * bool(before.get(rule, {}).get("checks"))
        elif _is_finished(new):
            yield from (
                Change("mended", row, each) for each in was if not any(_alike(each, one) for one in now)
            )


def _is_finished(report: Report) -> bool:
    return "cut_short" not in report and report["verdict"] != "no-verdict"


def _alike(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """A report of an earlier version names no causes, and steps that do not repeat say little."""
    if not all("cause" in each and each["repeatable"] for each in (one, other)):
        return True
    mine, theirs = set(one["cause"]), set(other["cause"])
    return one["model"] == other["model"] and (mine <= theirs or theirs <= mine)
