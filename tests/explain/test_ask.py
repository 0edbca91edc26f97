"""`busspec.ask`: the spec's answers with no implementation, and the page that teaches it."""

import doctest
import random

import pytest

import buscheck
from busspec.ask import Device, Queue
from tests.support import ROOT

QUEUE_STEPS = [
    {"op": "send"},
    {"op": "send", "dedupe_key": "k"},
    {"op": "send", "from": "antigravity", "to": "codex", "subject": 'a "b": c'},
    {"op": "send", "to": "nobody"},
    {"op": "wait", "lease_seconds": 600},
    {"op": "wait", "agent": "codex", "lease_seconds": 60_000},
    {"op": "complete"},
    {"op": "complete", "pick": 1},
    {"op": "recover", "stale_after_seconds": 3600},
    {"op": "recover", "agent": "codex", "stale_after_seconds": 30},
    {"op": "pass-time", "seconds": 1000},
]
DEVICE_STEPS = [
    {"op": "append"},
    {"op": "append", "writer": 3, "kind": 1, "provenance": 4, "text": "6869"},
    {"op": "append", "kind": 1},
    {"op": "append", "writer": 500},
    {"op": "reboot"},
]


def stages(bus):
    return {number: (each.agent, each.stage) for number, each in bus.messages.items()}


def counts(device):
    return [(each.record.writer, each.record.writer_seq) for each in device.messages.values()]


def test_the_manuals_examples_are_true():
    result = doctest.testfile(str(ROOT / "docs/asking.md"), module_relative=False)
    assert result.attempted > 15 and not result.failed


@pytest.mark.parametrize(
    ("profile", "start", "choices", "meaning"),
    [("queue", Queue(), QUEUE_STEPS, stages), ("device", Device(), DEVICE_STEPS, counts)],
    ids=["queue", "device"],
)
@pytest.mark.parametrize("seed", [1, 2])
def test_what_the_reference_does_is_among_the_allowed_outcomes(profile, start, choices, meaning, seed):
    steps, here, wrongs = random.Random(seed).choices(choices, k=60), start, 0
    for step, played in zip(steps, buscheck.play(profile, steps), strict=True):
        if played.words:
            outcomes = here.outcomes(**step)
            same = [each for each in outcomes if meaning(each.after.state) == meaning(played.state)]
            assert same[0].verdict == "allowed", f"{here}: {step}\n{outcomes}"
            here, wrongs = same[0].after, wrongs + sum(bool(each.broken) for each in outcomes)
    assert wrongs > 30


@pytest.mark.parametrize(
    ("start", "step", "said"),
    [
        (Queue(), {"op": "claim"}, "choose from send, wait"),
        (Queue(), {"op": "wait", "lease": 1}, "it takes agent, lease_seconds"),
        (Queue(), {"op": "complete"}, "no claim"),
        (Queue(), {"op": "pass-time", "seconds": -1}, "above 0"),
        (Device(), {"op": "append", "kind": 256}, "8 bits"),
        (Device(), {"op": "append", "text": "hello"}, "bytes or their hexadecimal"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(start, step, said):
    with pytest.raises(ValueError, match=said):
        start.outcomes(**step)
