"""Turning each file of vectors into trials. The model judges them like any other."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import busvectors
from buscheck.agentbus.queue.model import QueueModel
from buscheck.agentbus.queue.scenarios import IDLE, KEYED, PATIENTLY, RECOVER, SEND, STATUS, WAIT, step
from buscheck.engine.outcome import Step
from buscheck.engine.profile import Check, scripted
from busspec.agentbus.queue import recovery
from busspec.rules import Rule

Case = dict[str, Any]


def _text(case: Case) -> str:
    return str(case["text"]) if "text" in case else json.dumps(case["value"])


def _lease(case: Case) -> list[Step]:
    # A patient recovery may take an expired claim already, and then its own rule would go unjudged.
    patiently = [] if case["rule"] == recovery.EXPIRED.id else [PATIENTLY]
    return [SEND, WAIT, step("edit-lease", text=_text(case)), *patiently, RECOVER]


TRIALS: dict[str, Callable[[Case], list[Step]]] = {
    "config": lambda case: [step("edit-config", text=_text(case))],
    "agent-id": lambda case: [step("agent-add", agent=case["agent"], command="run")],
    "send": lambda case: [step("send", **case["request"])],
    "message": lambda case: [step("save", text=case["text"]), WAIT],
    "lease": _lease,
    "dedupe": lambda case: [KEYED, step("damage-dedupe", text=_text(case)), KEYED],
    "state": lambda case: [IDLE, step("save-state", text=_text(case)), STATUS],
}

# These cases leave the bus fit for the next, so one trial plays them all and spares a slow target its `init`.
IN_ONE_TRIAL = ("agent-id", "send", "message")


def checks(rules: dict[str, Rule]) -> Iterator[Check]:
    for name, trial in TRIALS.items():
        cases = [case for case in busvectors.load(f"queue/{name}")["cases"] if case.get("played", True)]
        trials = [trial(case) for case in cases]
        if name in IN_ONE_TRIAL:
            trials = [[each for steps in trials for each in steps]]
        aimed = dict.fromkeys(rules[case["rule"]] for case in cases)
        yield scripted(f"queue.vectors.{name}", QueueModel, list(aimed), *trials)
