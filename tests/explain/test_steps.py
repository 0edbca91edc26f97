"""Steps that are written by hand: `replay --explain`, `buscheck.play` and their manual."""

import json
import re

import jsonschema
import pytest

import buscheck
from buscheck.engine import catalog, typed_steps
from buscheck.errors import NoVerdict, UsageError
from tests.support import ROOT, command

FAULT = "tests.queue.mail_faults:second_complete_refused"
TWICE = [{"op": op} for op in ("send", "wait", "complete", "complete")]


@pytest.fixture
def replay(tmp_path):
    def run(content, *flags):
        content = {"model": "queue", "steps": content} if isinstance(content, list) else content
        (tmp_path / "steps.json").write_text(json.dumps(content))
        return command("buscheck", "replay", "steps.json", *flags, cwd=tmp_path)

    return run


@pytest.mark.parametrize("profile", catalog.profiles())
def test_the_manuals_sample_fits_its_schema_and_takes_every_step(profile):
    sample = json.loads((ROOT / f"examples/steps/{profile}.json").read_text())
    jsonschema.validate(sample, typed_steps.file_schema(profile, catalog.drivers()[profile].steps))
    if obstacle := catalog.drivers()[profile].obstacle():
        pytest.skip(obstacle)
    played = buscheck.play(profile, sample["steps"])
    assert [bool(each.words) and not each.broken for each in played] == [True] * len(sample["steps"])
    assert len(played[-1].kept) > 1
    assert all(re.match(rf" +{n}\. .*\n(.*\n)* +state ", str(each)) for n, each in enumerate(played, 1))


def test_each_step_is_shown_with_its_choices_its_rules_and_the_state():
    done = command("buscheck", "replay", ROOT / "examples/steps/queue.json", "--explain")
    fourth = done.stdout.split("\n\n")[3]
    assert done.returncode == 0
    assert 'either messages[1]: as it was, or stage "new"' in fourth
    assert re.search(r"should queue.recover.prompt +message 1 back in new/", fourth)
    assert 'state    messages[1].stage = "new" (was "processing")' in fourth
    assert re.search(r"\n\d+ rules held in 5 steps.\n$", done.stdout)


def test_a_broken_must_fails_steps_that_name_no_rule(replay):
    done = replay(TWICE, "--explain", "--python", FAULT)
    assert done.returncode == 1
    assert "BROKEN queue.complete.idempotent" in done.stdout.split("\n\n")[3]
    assert done.stdout.endswith("held in 4 steps, and 1 failed.\n")


def test_play_gives_a_broken_rule_to_its_step():
    played = buscheck.play("queue", TWICE, python=FAULT)
    assert [[rule.id for rule in each.broken] for each in played] == [
        [],
        [],
        [],
        ["queue.complete.idempotent"],
    ]


def test_steps_that_all_do_nothing_are_no_pass(replay):
    done = replay([{"op": "complete"}], "--explain")
    assert done.returncode == 3
    assert "makes no sense in this state" in done.stdout and "no step could be taken" in done.stdout


def test_a_step_that_ends_the_trial_is_counted(replay):
    plant = {"op": "plant", "task": "task-a1", "status": "WAITING_IMPLEMENTER"}
    done = replay({"model": "task", "steps": [plant, {"op": "send-unnamed", "task": "task-a1"}]})
    assert done.returncode == 0 and done.stdout.endswith("held in 2 steps.\n")


def test_a_steps_text_cannot_steer_the_terminal():
    text = "\x1b[2J[bold]\u202e"
    for each in buscheck.play(
        "queue", [{"op": "send", "to": text}, {"op": "state", "state": "IDLE", "details": text}]
    ):
        assert all(line.isprintable() for line in str(each).split("\n"))
        assert "[bold]" in str(each)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"profile": "queue", "steps": []}, "'model' is a required property"),
        ({"model": "qeue", "steps": []}, "the profiles are "),
        (
            [{"op": "send"}, {"op": "wait", "lease": 5}],
            "step 2: .*'lease' was unexpected.*takes agent, lease_seconds",
        ),
        (
            {"model": "device", "steps": [{"op": "append", "text": "hi"}]},
            "step 1 cannot be played: .*hexadecimal",
        ),
        ({"model": "drain", "steps": [{"op": "message", "kind": 300}]}, "step 1 cannot be played: .*255"),
        ([{"op": "send"}, {"op": "wait", "lease_seconds": -5}], r"step 2 .*queue.wait .*\$.lease_seconds"),
        ({"model": "queue", "rul": "queue.claim.moves", "steps": []}, "did you mean rule"),
    ],
    ids=["no-model", "unknown-model", "unknown-field", "unknown-value", "too-wide", "no-such-request", "rul"],
)
def test_a_slip_in_a_file_is_named_with_its_step(replay, content, said):
    done = replay(content)
    assert done.returncode == 2
    assert re.search(said, done.stderr), done.stderr


def test_a_whole_number_may_be_written_with_a_point():
    steps = [{"op": "append", "writer": 1025.0, "kind": 7.0}, {"op": "batch", "writers": [3.0], "count": 1.0}]
    messages = buscheck.play("device", steps)[-1].state.messages
    assert [each.record.writer for each in messages.values()] == [1025, 3]


NO_SECRET = {"op": "append", "type": "NOTE", "key": "colour"}
"""The step is for keys that have to be redacted, and this is none."""


@pytest.mark.parametrize("flags", [[], ["--harness", "busref harness"]], ids=["reference", "another"])
def test_steps_that_the_reference_fails_too_blame_nobody(replay, flags):
    done = replay({"model": "events", "steps": [NO_SECRET]}, *flags)
    assert done.returncode == 3 and "FAILED" not in done.stdout
    assert "Not counted: events.sanitize.keys" in done.stdout
    assert "the reference itself breaks events.sanitize.keys in step 1" in done.stdout


def test_a_failure_before_the_doubtful_step_still_counts(replay):
    steps = [{"op": "send"}, {"op": "claim"}, {"op": "complete"}, NO_SECRET]
    done = replay(
        {"model": "events", "steps": steps}, "--python", "tests.events.faults:with_no_completion_hook"
    )
    assert done.returncode == 1 and "FAILED events.hook.each" in done.stdout


def test_play_gives_no_verdict_where_the_reference_fails():
    with pytest.raises(NoVerdict, match="the reference itself breaks"):
        buscheck.play("events", [NO_SECRET])


def test_play_refuses_what_is_no_step():
    with pytest.raises(UsageError, match="a mapping with an op"):
        buscheck.play("queue", ["send"])
