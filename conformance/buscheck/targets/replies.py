"""What a target answers, checked against the harness protocol before any model sees it."""

import json
from dataclasses import dataclass
from typing import Any

from buscheck import schemas
from buscheck.text import shown
from busspec import harness

Json = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    fields: Json

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.fields.get(name, default)

    @property
    def ok(self) -> bool:
        return bool(self.fields["ok"])

    @property
    def error(self) -> str | None:
        return None if self.ok else str(self.fields["error"])

    def refused_with(self, *reasons: str) -> bool:
        """Whether this is a refusal for one of these reasons, or for one that the harness cannot tell."""
        return self.error in (*reasons, harness.REFUSED)

    def __str__(self) -> str:
        if self.ok:
            return f"ok {shown({k: v for k, v in self.fields.items() if k not in ('id', 'ok')})}"
        detail = f" ({shown(self.fields['detail'])})" if self.get("detail") else ""
        unexplained = self.error in (harness.BROKEN, harness.REFUSED)
        return f"{self.error if unexplained else f'refused with {self.error}'}{detail}"


def problem(op: str, reply: Json) -> str | None:
    """Why this cannot be a reply to that verb, if it cannot."""
    if found := schemas.problem("harness/common#reply", reply):
        return found
    profile, dot, _ = op.partition(".")
    return (
        schemas.problem(f"harness/{profile if dot else 'common'}#{op}.reply", reply) if reply["ok"] else None
    )


def parse_json(text: str | bytes) -> Any:
    """Like `json.loads`, within the limit on nesting."""
    too_deep = ValueError(f"it is nested more than {harness.MAX_NESTING} deep")
    try:
        value = json.loads(text)
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(harness.MAX_NESTING + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return value
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    raise too_deep
