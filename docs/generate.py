"""Writes rules.md from the spec: `python docs/generate.py`. A test fails while the page is out of date."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

import busspec
from buscheck.engine import catalog
from busref.agentbus.session import choices
from busspec.agentbus.queue.layout import NEW, PROCESSED, PROCESSING
from busspec.agentbus.session import record
from busspec.agentbus.task import workflow
from busspec.rules import Rule

PAGE = Path(__file__).with_name("rules.md")
PROFILES = ("queue", "task", "session", "events", "graph", "device", "drain")

Arrow = tuple[str, str, str]


def message_arrows() -> Iterator[Arrow]:
    yield from (("[*]", "send", NEW), (NEW, "claim", PROCESSING))
    yield from ((PROCESSING, "complete", PROCESSED), (PROCESSING, "recover", NEW))


def task_arrows() -> Iterator[Arrow]:
    yield "[*]", "create", "CREATED"
    for status, moves in workflow.TRANSITIONS.items():
        # Nearly every status can be stopped and can fail, and drawing that would hide the rest.
        yield from ((status, event, to) for event, to in moves.items() if to not in (status, *workflow.ENDED))


def session_arrows() -> Iterator[Arrow]:
    running, busy = choices.live_state(False, 0), choices.live_state(True, 0)
    idle = choices.live_state(True, choices.QUIET_MS)
    yield from (("[*]", "open", record.STARTING), (record.STARTING, "spawned", running))
    yield from ((state, "input", busy) for state in (running, idle))
    yield from ((state, f"{choices.QUIET_MS} ms of quiet", idle) for state in (running, busy))
    ends = {
        "exit 0": choices.ended(0, None, closing=False),
        "close": choices.ended(130, None, closing=True),
        "another exit code": choices.ended(1, None, closing=False),
        "a signal": choices.ended(None, "SIGKILL", closing=False),
        "Host gone": choices.failed(""),
    }
    yield from (("any_live_state", event, facts["state"]) for event, facts in ends.items())


def diagram(arrows: Iterable[Arrow]) -> str:
    events = defaultdict(list)
    for source, event, destination in arrows:
        events[source, destination].append(event)
    lines = (
        f"    {source} --> {destination}: {', '.join(names)}\n"
        for (source, destination), names in events.items()
    )
    return f"```mermaid\nstateDiagram-v2\n{''.join(lines)}```\n"


DIAGRAMS = {
    "queue": ("A message that can be read:", message_arrows),
    "task": (
        "A Task. From any status but APPROVED, `stop` gives STOPPED and a failure gives ERROR.",
        task_arrows,
    ),
    "session": (
        "A Session, as the reference has it. No *must* tells the four live states apart.",
        session_arrows,
    ),
}


def chapters() -> dict[Rule, str]:
    """The file that declares each rule."""
    found: dict[Rule, str] = {}
    for module in walk_packages(busspec.__path__, "busspec."):
        file = Path("spec", *module.name.split("."))
        path = file / "__init__.py" if module.ispkg else file.with_suffix(".py")
        values = vars(import_module(module.name)).values()
        found |= {rule: path.as_posix() for rule in values if isinstance(rule, Rule) and rule not in found}
    return found


def page() -> str:
    where = chapters()
    parts = [
        "# Rules\n\nGenerated from `spec/` by `python docs/generate.py`. Each id links to its chapter.\n"
    ]
    for name in sorted(catalog.profiles(), key=lambda name: (*PROFILES, name).index(name)):
        rules = sorted(catalog.profiles()[name].rules)
        musts = sum(rule.level == "must" for rule in rules)
        parts.append(f"## {name}\n\n{musts} *must* and {len(rules) - musts} *should* rules.\n")
        if name in DIAGRAMS:
            caption, arrows = DIAGRAMS[name]
            parts += [f"{caption}\n", diagram(arrows())]
        rows = (
            f"| [`{rule.id}`](../{where[rule]}) | {rule.level} | {rule.statement.replace('|', '&#124;')} |\n"
            for rule in rules
        )
        parts.append(f"| Rule | Level | Statement |\n|---|---|---|\n{''.join(rows)}")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
