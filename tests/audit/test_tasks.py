"""Edits to the bus that docs/walkthrough.md leaves: its Task, its messages and its Session."""

import json
import random
import shutil

import pytest

from buscheck.agentbus.workspace import git, snapshot
from busref.agentbus import Bus
from tests.audit.support import (
    JOURNAL,
    both,
    delete,
    events,
    findings,
    record,
    retold,
    told,
    verdicts,
    with_each_field_odd,
)
from tests.support import command
from tests.transcript import run_page

TASK, SESSION, CHANGED = "tasks/task-hello.json", "sessions/*.json", "TASK_STATUS_CHANGED"
NO_JOURNAL, NO_RELEASE = (
    delete(JOURNAL),
    both(delete("releases/*"), events(lambda all: without(all, "RELEASE"))),
)
NOWHERE = "f" * 40


@pytest.fixture(scope="module")
def walked(tmp_path_factory):
    run_page("walkthrough.md", directory := tmp_path_factory.mktemp("walkthrough"))
    return directory / "work/project"


@pytest.fixture
def bus(walked, tmp_path):
    return shutil.copytree(walked, tmp_path / "project", symlinks=True) / ".agent-bus"


def without(all, prefix):
    return [each for each in all if not each["type"].startswith(prefix)]


def first_commit(task):
    return task["evidence"][0]["relatedCommit"]


def everywhere(commit):
    def change(task):
        task["implementationCommit"] = task["evidence"][-1]["relatedCommit"] = commit
        task["reviewHistory"][-1]["implementationCommit"] = commit

    return record(TASK, change)


def complete_one(bus):
    used = Bus(bus.parent)
    used.complete(used.wait("codex", timeout_seconds=0))


def take_it_back(bus):
    done = next(bus.glob("inbox/codex/processed/*.md"))
    done.rename(bus / "inbox/codex/new" / done.name)


UNREVIEWED = record(TASK, reviewHistory=[], reviewDecision=None)
EDITS = {
    "the journal shows CREATED to APPROVED": (
        retold(CHANGED, {"to": "APPROVED"}, **{"from": "CREATED"}),
        {"must task.review.needs-completion"},
    ),
    "the journal leaves out all between CREATED and APPROVED": (
        events(lambda all: [all[0], *(each for each in all if each["type"] == "REVIEW_APPROVED")]),
        {"note"},
    ),
    "the record has no review": (UNREVIEWED, {"should task.review.history"}),
    "nothing shows a review": (
        both(UNREVIEWED, NO_JOURNAL, delete("inbox/*/*/*REVIEW_APPROVED*", "dedupe/*")),
        {"must task.workflow.steady"},
    ),
    "the commit is swapped": (
        both(NO_RELEASE, record(TASK, implementationCommit=first_commit)),
        {"must task.completion.counts"},
    ),
    "the commit is swapped in the evidence too": (
        both(
            NO_RELEASE,
            NO_JOURNAL,
            record(TASK, lambda task: task["evidence"].reverse(), implementationCommit=first_commit),
            record(TASK, implementationMessage=None),
        ),
        {"should task.workflow.final"},
    ),
    "only the journal has the true commit": (
        both(NO_RELEASE, everywhere(NOWHERE), delete("inbox/*/*/*REVIEW_APPROVED*")),
        {"should task.workflow.final", "must queue.message.kept"},
    ),
    "only the decision's message has the true commit": (
        both(NO_RELEASE, NO_JOURNAL, everywhere(NOWHERE)),
        {"should task.workflow.final"},
    ),
    "only git knows that the commit is false": (
        both(NO_RELEASE, NO_JOURNAL, everywhere(NOWHERE), delete("inbox/*/*/*REVIEW_APPROVED*", "dedupe/*")),
        {"should task.completion.commit"},
    ),
    "the journal approves another commit": (
        retold("REVIEW_APPROVED", implementationCommit=NOWHERE),
        {"should task.completion.counts", "should task.workflow.final"},
    ),
    "the record says CREATED": (
        both(NO_RELEASE, record(TASK, status="CREATED")),
        {"must events.hook.truthful"},
    ),
    "the record says CREATED, with no journal": (
        both(NO_RELEASE, NO_JOURNAL, record(TASK, status="CREATED")),
        {"should task.workflow.final"},
    ),
    "the record is back under review": (
        both(NO_RELEASE, record(TASK, status="REVIEWING")),
        {"should events.hook.truthful"},
    ),
    "the approved Task is stopped and resumed by a writer with no journal": (
        both(NO_RELEASE, record(TASK, status="SPEC_READY")),
        {"should events.hook.truthful"},
    ),
    "the record is a round behind": (record(TASK, round=1), {"should events.hook.truthful"}),
    "the approved Task fails": (
        both(NO_RELEASE, record(TASK, status="ERROR")),
        {"should task.workflow.final"},
    ),
    "the journal goes on after the approval": (
        told(CHANGED, {"from": "STOPPED", "to": "ERROR"}, taskId=None),
        {"should task.workflow.final", "note"},
    ),
    "a round is used again": (retold("REVIEW_APPROVED", round=1), {"should task.workflow.rounds"}),
    "the Task is created again": (told("TASK_CREATED", taskId=None), {"should task.record.unique", "note"}),
    "the Task is deleted": (both(NO_RELEASE, delete(TASK)), {"must task.record.survives"}),
    "the Task and the journal are deleted": (both(NO_RELEASE, NO_JOURNAL, delete(TASK)), {"note"}),
    "the release's approval is deleted": (delete("releases/*"), {"should task.release.opens"}),
    "the journal releases another commit": (
        retold("RELEASE_APPROVED", commit=NOWHERE),
        {"should task.release.one-commit"},
    ),
    "every message is deleted": (delete("inbox/*/*/*.md"), {"must queue.message.kept"}),
    "every message and the journal are deleted": (
        delete("inbox/*/*/*.md", JOURNAL),
        {"should queue.message.kept"},
    ),
    "a completed message is pruned": (
        both(complete_one, delete("inbox/*/processed/*")),
        {"should queue.message.kept"},
    ),
    "a completed message waits again": (both(complete_one, take_it_back), {"must events.hook.truthful"}),
    "a completed message is claimed again": (
        both(complete_one, told("BUS_MESSAGE_PROCESSING", messageId=None)),
        {"should queue.message.kept"},
    ),
    "the Session is deleted": (
        delete(SESSION),
        {"should session.record.written", "should task.dispatch.session"},
    ),
    "the ended Session runs again": (record(SESSION, state="idle"), {"should events.hook.truthful"}),
    "the Session's exit code is changed": (record(SESSION, exitCode=7), {"should events.hook.truthful"}),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_found(bus, name):
    edit, expected = EDITS[name]
    edit(bus)
    assert verdicts(bus) == expected


@pytest.mark.parametrize(
    ("was", "now", "expected"),
    [
        ("STOPPED", "IMPLEMENTING", "must task.dispatch.needs-resume"),
        ("ERROR", "REVIEWING", "must task.completion.ended"),
        ("STOPPED", "APPROVED", "should task.review.needs-completion"),
        ("REVIEWING", "IMPLEMENTING", "should task.workflow.steady"),
        ("APPROVED", "ERROR", "should task.workflow.final"),
        ("PLANNING", "SPEC_READY", None),
        ("CREATED", "SPEC_READY", None),
        ("CREATED", "REVIEWING", None),
        ("WAITING_IMPLEMENTER", "APPROVED", None),
        ("STOPPED", "PLANNING", None),
    ],
)
def test_a_journal_alone_is_held_against_the_workflow(bus, was, now, expected):
    events(lambda all: [all[0] | {"type": CHANGED, "data": {"from": was, "to": now}}])(bus)
    assert verdicts(bus / JOURNAL) == ({expected} if expected else set())


def test_the_walkthrough_leaves_nothing_to_say_with_its_journal_or_without(bus):
    before = snapshot(bus.parent)
    assert findings(bus) == []
    assert snapshot(bus.parent) == before
    NO_JOURNAL(bus)
    assert findings(bus) == []


def test_no_loss_of_events_breaks_a_rule(bus):
    whole, chance = (bus / JOURNAL).read_bytes(), random.Random(1)
    count = len(whole.splitlines())
    kept = [range(cut) for cut in range(1, count)] + [range(cut, count) for cut in range(1, count)]
    kept += [[n for n in range(count) if n != lost] for lost in range(count)]
    kept += [sorted(chance.sample(range(count), count // 2)) for _ in range(30)]
    shutil.rmtree(bus.parent / ".git")  # no event changes what git says, and to ask it is slow
    for numbers in kept:
        (bus / JOURNAL).write_bytes(whole)
        events(lambda all, numbers=numbers: [all[n] for n in numbers])(bus)
        assert verdicts(bus) == {"note"}, numbers


def test_a_bus_away_from_its_repository_is_not_blamed_for_its_commits(bus, tmp_path):
    other = tmp_path / "other"
    git(tmp_path, "init", "--quiet", str(other))
    for copy, why in [(tmp_path / "copy", "not in a repository"), (other / ".agent-bus", "none of them")]:
        (only,) = findings(shutil.copytree(bus, copy))
        assert only.rule is None
        assert why in only.message


def test_a_damaged_or_hidden_file_is_not_also_called_missing(bus):
    (bus / TASK).write_text("{")
    next(bus.glob("inbox/coder/new/*.md")).write_text("no header")
    assert verdicts(bus) == {"must task.record.shape", "must queue.message.header"}
    (bus / "inbox").rename(bus.parent / "elsewhere")
    (bus / "inbox").symlink_to(bus.parent / "elsewhere")
    assert verdicts(bus) == {"must task.record.shape", "must queue.link.directory"}


@pytest.mark.parametrize("odd", [None, [], {"a": []}, True, 2**70, "\x1b[2J"])
def test_data_of_any_kind_is_survived(bus, odd):
    events(lambda all: [each | {"data": dict.fromkeys(each["data"], odd)} for each in all])(bus)
    assert not [each for each in verdicts(bus) if each.startswith("must")]
    inner = ("id", "path", "relatedCommit", "decision", "implementationCommit", "headCommit")
    record(TASK, reviewHistory=[dict.fromkeys(inner, odd)], dispatch=dict.fromkeys(inner, odd))(bus)
    record(TASK, implementationMessage={"id": odd})(bus)
    assert "should task.review.history" in verdicts(bus)


def test_a_field_of_any_kind_is_survived(bus):
    assert "must task.record.shape" in with_each_field_odd(bus, TASK)


def test_events_that_are_a_loop_of_links_hide_nothing_else(bus):
    shutil.rmtree(bus / "events")
    (bus / "events").symlink_to("events")
    UNREVIEWED(bus)
    assert verdicts(bus) == {"note", "should task.review.history"}


def test_the_command_gives_the_line_and_fails(bus, tmp_path):
    EDITS["the journal shows CREATED to APPROVED"][0](bus)
    done = command("buscheck", "validate", bus.parent, "--json", tmp_path / "found.json")
    (found,) = json.loads((tmp_path / "found.json").read_text())["findings"]
    assert (done.returncode, found["file"]) == (1, str(bus / JOURNAL))
    assert '"from": "CREATED"' in (bus / JOURNAL).read_text().splitlines()[found["line"] - 1]
    assert f":{found['line']}: must: task-hello goes from CREATED to APPROVED" in done.stdout
