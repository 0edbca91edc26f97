"""Gathering the facts that the spec's audit of a stored bus judges. Nothing here writes, or follows a link."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from buscheck.engine.profile import Finding
from busspec.agentbus.audit.facts import Remark


def findings(top: Path, remarks: Iterable[Remark]) -> Iterator[Finding]:
    for path, line, rule, words, is_doubtful in remarks:
        yield Finding(f"{top}/{path}", line, rule, words, "should" if is_doubtful else None)
