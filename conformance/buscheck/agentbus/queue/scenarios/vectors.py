"""The golden vectors, as trials."""

import json
from collections.abc import Callable
from typing import Any

import busvectors
from buscheck.agentbus.queue.driver.peer import DamageDedupe, EditLease, Save, SaveState
from buscheck.agentbus.queue.driver.surroundings import EditConfig
from buscheck.engine.profile import Scenarios
from buscheck.engine.typed_steps import Record, parse
from busspec.agentbus.queue import recovery
from busspec.agentbus.queue.claiming import Wait
from busspec.agentbus.queue.recovery import Recover
from busspec.agentbus.queue.registry import AgentAdd
from busspec.agentbus.queue.sending import Send
from busspec.agentbus.queue.states import State, Status

Case = dict[str, Any]

KEYED = Send(dedupe_key="task:1:round:1")


def _text(case: Case) -> str:
    return str(case["text"]) if "text" in case else json.dumps(case["value"])


def _lease(case: Case) -> list[Record]:
    # A patient recovery may take an expired claim already, and then its own rule would go unjudged.
    patiently = [] if case["rule"] == recovery.EXPIRED.id else [Recover(None, 3600)]
    return [Send(), Wait(), EditLease(_text(case)), *patiently, Recover()]


STEPS: dict[str, Callable[[Case], list[Record]]] = {
    "config": lambda case: [EditConfig(_text(case))],
    "agent-id": lambda case: [AgentAdd(case["agent"], "run")],
    "send": lambda case: [parse({"op": "send", **case["request"]}, [Send])],
    "message": lambda case: [Save(text=case["text"]), Wait()],
    "lease": _lease,
    "dedupe": lambda case: [KEYED, DamageDedupe(_text(case)), KEYED],
    "state": lambda case: [State("IDLE"), SaveState(text=_text(case)), Status()],
}
IN_ONE_TRIAL = ("agent-id", "send", "message")
"""Their cases leave the bus fit for the next, and sharing a trial spares a slow target its `init`."""


def add_to(checks: Scenarios) -> None:
    for name, steps_of in STEPS.items():
        cases = [case for case in busvectors.load(f"queue/{name}")["cases"] if case.get("played", True)]
        trials = [steps_of(case) for case in cases]
        aims = " ".join(case["rule"].removeprefix("queue.") for case in cases)
        joined = [[step for steps in trials for step in steps]]
        checks.play(f"vectors.{name}", aims, *(joined if name in IN_ONE_TRIAL else trials))
