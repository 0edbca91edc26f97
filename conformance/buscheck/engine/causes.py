"""Telling apart the causes of one rule's failures.

A cause is the kinds of step that a shrunk failure takes, and the fields that its last step needs. A failure that has
all of those is put down to that cause. Values are left out, since one fault shows with many.
"""

from collections.abc import Collection, Sequence
from typing import Literal, get_origin, get_type_hints

from buscheck.engine import typed_steps
from buscheck.engine.outcome import Step

SELECTORS = ("op", "pick", "which", "task", "agent", "from_", "to", "at", "turns")
"""Fields that say only where a step acts."""


def cause_of(steps: Sequence[Step], kinds: Collection[type], incidental: Collection[str]) -> list[str]:
    cause = [step["op"] for step in steps if step["op"] not in incidental]
    for step in steps[-1:]:
        record = typed_steps.parse(step, kinds)
        hints, given = get_type_hints(type(record)), typed_steps.as_json(record)
        for name in (each for each in record._fields if each not in SELECTORS):
            if (key := name.removesuffix("_")) in given:
                is_a_choice = get_origin(hints[name]) is Literal
                cause.append(f"{step['op']} with {key}" + f" {given[key]}" * is_a_choice)
    return list(dict.fromkeys(cause))
