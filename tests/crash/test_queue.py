"""The queue's crash and race checks blame each planted fault on its rule, every time, and nothing else."""

import json
import shlex

import pytest

from buscheck.agentbus.queue.crashes import CHECKS
from buscheck.engine import catalog
from tests.crash.queue_faults import FAULTS
from tests.crash.support import KINDS, blamed, outcome_of, replayed
from tests.support import caught, command

pytestmark = pytest.mark.usefixtures("controller")

SHOWN_BY = {
    "queue.publish.atomic": "crash.send",
    "queue.message.one-stage": "crash.claim",
    "queue.dedupe.crash": "crash.send",
    "queue.crash.harmless": "crash.claim",
    "queue.crash.resumes": "crash.claim",
    "queue.crash.sidecars": "crash.claim",
    "queue.error.honest": "crash.send",
    "queue.error.explained": "crash.send",
    "queue.sync.file": "crash.power",
    "queue.sync.directory": "crash.power",
    "queue.lock.dead": "crash.hurry",
    "queue.dedupe.race": "race.keys",
    "queue.claim.exclusive": "race.claims",
    "queue.race.undisturbed": "race.claims",
    "queue.race.linearizable": "race.recovery",
    "queue.lock.exclusive": "race.claims",
    "queue.lock.owner": "race.claims",
    "queue.agent.lasts": "race.registry",
}


def planted(name):
    return {"python": f"tests.crash.queue_faults:with_{name}"}


def test_every_rule_has_a_planted_fault():
    assert set(FAULTS) == {rule.id for check in CHECKS for rule in check.rules}


@pytest.mark.parametrize(("rule", "fault"), [(rule, fault) for rule in FAULTS for fault in FAULTS[rule]])
def test_a_planted_fault_is_blamed_and_replays(rule, fault):
    failure = blamed(f"queue.{SHOWN_BY[rule]}", planted(fault), rule)
    assert replayed(planted(fault), failure, times=3) == 3


@pytest.mark.parametrize("check", ["crash.claim", "race.claims", "race.takeovers", "race.groups"])
def test_threads_and_other_legal_ways_break_no_must(check):
    outcome = outcome_of(f"queue.{check}", planted("unusual_ways"))
    assert [rule for rule in outcome.failures if catalog.rules()[rule].level == "must"] == []
    assert outcome.figures["system calls"] > 100


def test_a_verdict_that_is_reached_before_flock_is_blamed_and_replays():
    target, rule = planted("an_early_verdict"), "queue.lock.exclusive"
    failure = outcome_of("queue.race.takeovers", target, rules=[rule], fail_fast=True).failures[rule]
    assert replayed(target, failure, times=3) == 3


def test_a_saved_race_fails_again_with_its_timeline_and_passes_once_mended(tmp_path):
    target = planted("no_lock")
    failure = caught(target, "queue.dedupe.race", kinds=KINDS)
    (saved := tmp_path / "race.json").write_text(json.dumps({"format": 1, **failure}))
    again = command("buscheck", "replay", saved, "--python", target["python"])
    assert again.returncode == 1
    assert "A |   paused before rename" in again.stdout
    assert "B | send message 2 to antigravity with the key k" in again.stdout
    assert command("buscheck", "replay", saved).returncode == 0


@pytest.mark.parametrize(
    ("check", "rule"),
    [
        ("crash.hurry", "queue.lock.dead"),
        ("race.keys", "queue.dedupe.race"),
        ("race.claims", "queue.lock.exclusive"),
        ("race.registry", "queue.agent.lasts"),
    ],
)
def test_coordinate_agents_breaks(upstream_bus, check, rule):
    target = {"agent-bus-cli": shlex.join(upstream_bus)}
    failure = outcome_of(f"queue.{check}", target, rules=[rule], fail_fast=True).failures[rule]
    assert replayed(target, failure, times=2) == 2
