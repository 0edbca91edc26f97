"""What each check's test sends to the plugin, as text since it may cross from another process or host."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace

from buscheck.engine import verdict
from buscheck.engine.outcome import Outcome
from buscheck.engine.plan import Plan
from buscheck.reports import terminal
from buscheck.targets.connection import Hello


def pack(plan: Plan, hello: Hello | None, outcome: Outcome) -> str:
    return json.dumps(
        {"plan": asdict(replace(plan, factory=None)), "hello": hello, "outcome": asdict(outcome)}
    )


def unpack(sent: str) -> Outcome:
    return Outcome.from_json(json.loads(sent)["outcome"])


def summarise(sent: Sequence[str]) -> tuple[bool, str]:
    """Whether one suite's target conforms, and the summary to print."""
    packs = [json.loads(each) for each in sent]
    plan = Plan(**packs[0]["plan"])
    hello = next((Hello(*each["hello"]) for each in packs if each["hello"]), None)
    outcomes = [unpack(each) for each in sent]
    whole = len(sent) == len(plan.checks())
    report = verdict.make_report(plan, hello, outcomes, verdict.total(outcomes), whole=whole)
    return report["verdict"] == "conforms", terminal.summary(report).plain
