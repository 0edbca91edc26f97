"""Writes rules.md and steps.md: `python docs/generate.py`. A test fails while either is out of date."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from buscheck.engine import catalog, typed_steps
from buscheck.explaining import places
from busref.agentbus.session import choices
from busspec.agentbus.queue.layout import NEW, PROCESSED, PROCESSING
from busspec.agentbus.session import record
from busspec.agentbus.task import workflow
from busspec.rules import KEEPS_MEANING, Rule

ROOT = Path(__file__).parent.parent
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


RULES = """# Rules

Generated from `spec/` by `python docs/generate.py`. Each id links to its chapter, and `buscheck rules ID` shows the
clauses that judge it and an example. Where a rule *follows from* another and the same steps break both, a report has
one finding. A *should* with no source is one on which the documents are silent, and whose failure loses data or
meaning.
"""


def cell(text: str) -> str:
    return text.replace("|", "&#124;")


def rule_row(rule: Rule) -> str:
    chapter, _ = places.declaration(rule)
    follows = f"<br>*Follows from* {', '.join(f'`{each}`' for each in rule.follows)}." * bool(rule.follows)
    source = cell(rule.source) * (rule.source != KEEPS_MEANING)
    return f"| [`{rule.id}`](../spec/{chapter.file}) | {rule.level} | {cell(rule.statement)}{follows} | {source} |\n"


def rules_page() -> str:
    parts = [RULES]
    for name in sorted(catalog.profiles(), key=lambda name: (*PROFILES, name).index(name)):
        rules = sorted(catalog.profiles()[name].rules)
        musts = sum(rule.level == "must" for rule in rules)
        parts.append(f"## {name}\n\n{musts} *must* and {len(rules) - musts} *should* rules.\n")
        if name in DIAGRAMS:
            caption, arrows = DIAGRAMS[name]
            parts += [f"{caption}\n", diagram(arrows())]
        parts.append(
            f"| Rule | Level | Statement | Source |\n|---|---|---|---|\n{''.join(map(rule_row, rules))}"
        )
    return "\n".join(parts)


STEPS = """# Steps

Generated from the steps' schemas by `python docs/generate.py`. A step is something that happens to an implementation:
a request, or what a peer, an agent or a user does around it. Write some in a file, and the spec judges each as it is
played:

```sh
buscheck replay examples/steps/queue.json --explain                            # on the reference
buscheck replay examples/steps/queue.json --explain --harness './my-harness'   # on yours
```

- The file is one JSON object. `model` is the profile's name, and `steps` lists objects, each with an `op` from that
  profile's table. Add `"rule": ID` to have `replay` say whether that rule was put to the test.
- The steps start in a fresh directory. One that makes no sense in its state, such as `complete` with no claim, does
  nothing.
- A field that is shown with `=` may be left out. `buscheck export DIR` writes each profile's schema, as
  `DIR/steps/PROFILE.json`.
- `buscheck rules ID --save FILE` writes a rule's example as such a file, to start from.

[Asking the spec](asking.md) explains the output. A [machine](machines.md) performs the same steps. Those of crashes
and races are made by the suite alone.
"""

STARTS = {
    "queue": "The bus starts empty, with the agents `codex` and `antigravity`.",
    "task": "The planner and reviewer is `codex`, the implementer `impl`, and `other` has no role. `task` is a"
    " Task's id.",
    "session": "The agents `ann` and `bob` have no Session yet. `pick` counts back from the newest Session, among"
    " the live ones if the step needs one.",
    "events": "The journal starts empty. `text` names one of the suite's texts, most of which hold a secret.",
    "graph": "Start with `create`. `which` is a subtask's id, or a number that counts among the subtasks that"
    " are in the usual states for the step.",
    "device": "The device has just booted. `text` is in hexadecimal, and `kind` goes from 1 for a finding to 7"
    " for a note. `re` and `corrects` are record sequences, or count back from the newest message if"
    " they are negative.",
    "drain": "A drain starts when the first record needs one, and is judged when it stops. Records gather into a"
    " block until a step that is not a record. A text that is not UTF-8 is given as `hex`.",
}
FREE_TEXT = {"text", "hex", "body", "subject", "details", "reason", "feedback", "prompt", "command", "args"}
NAMES = {"task", "taskId", "agent", "from", "to", "planner", "implementer", "reviewer", "which"}
IDS = {"id", "key", "dedupe_key", "related_commit", "rule"}
MOST_VALUES = 24


def values(schema: dict[str, Any]) -> list[str]:
    """What a field takes: its choices, or else its types."""
    if "anyOf" in schema:
        return [each for option in schema["anyOf"] for each in values(option)]
    if "enum" in schema:
        return [f"`{json.dumps(each)}`" for each in schema["enum"]]
    if schema.get("type") == "array":
        return [f"list of {' or '.join(values(schema['items']))}"]
    return [schema.get("type", "any JSON")]


def used(profile: str, kind: Any, key: str) -> list[str]:
    """The words that the suite's own scenarios give a field, since some fields take more than their schemas say."""
    steps = (
        each for each in catalog.profiles()[profile].scenarios.steps if each["op"] in typed_steps.ops(kind)
    )
    given = (each[key] for each in steps if key in each and key not in FREE_TEXT | NAMES | IDS)
    words = (word for each in given for word in (each if isinstance(each, list | tuple) else [each]))
    plain = (
        each
        for each in words
        if isinstance(each, str) and re.fullmatch(r"\w[\w ,'/+:-]{0,49}", each, re.ASCII)
    )
    return [f'`"{each}"`' for each in dict.fromkeys(plain)][:MOST_VALUES]


def field(profile: str, kind: Any, name: str) -> str:
    key = name.removesuffix("_")
    takes = [each for each in values(typed_steps.schema(kind)["properties"][key]) if each != "null"]
    given = f"={json.dumps(kind._field_defaults[name])}" if name in kind._field_defaults else ""
    if such := used(profile, kind, key) if {"string", "list of string"} & set(takes) else []:
        return f"`{key}{given}`: {' or '.join(takes)}; the suite tries {', '.join(such)}"
    is_plain = given not in ("", "=null", "=[]") and len(takes) == 1  # the default shows the type
    return f"`{key}{given}`" + ("" if is_plain else f": {', '.join(takes)}")


def step_row(profile: str, kind: Any) -> str:
    fields = "<br>".join(field(profile, kind, each) for each in kind._fields if each != "op")
    ops = ", ".join(f"`{op}`" for op in typed_steps.ops(kind))
    return f"| {ops} | {' '.join(kind.__doc__.split())} | {fields} |\n"


def steps_page() -> str:
    parts = [STEPS]
    for name in PROFILES:
        (state,) = ROOT.glob(f"spec/busspec/*/{name}/state.py")
        sample = f"examples/steps/{name}.json"
        parts += [f"## {name}\n", f"{STARTS[name]}\n"]
        link = state.relative_to(ROOT).as_posix()
        parts.append(f"The state is in [`state.py`](../{link}). This is [`{sample}`](../{sample}):\n")
        parts.append(f"```json\n{(ROOT / sample).read_text()}```\n")
        rows = (step_row(name, kind) for kind in catalog.drivers()[name].steps)
        parts.append(f"| Step | Does | Fields |\n|---|---|---|\n{''.join(rows)}")
    return "\n".join(parts)


PAGES = {"rules.md": rules_page, "steps.md": steps_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), encoding="utf-8")
