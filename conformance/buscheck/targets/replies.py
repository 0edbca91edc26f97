"""What a target answers, checked against the harness protocol before any model sees it."""

import json
from typing import Any

from buscheck import schemas
from busspec import harness

Json = dict[str, Any]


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
