"""What the reference does beyond the rules that the suite checks."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from buscheck.agentbus import workspace
from buscheck.agentbus.project import now
from busref import disk
from busref.agentbus import Bus, Refused, Tasks
from busspec.agentbus.queue.message import Draft
from tests.task.helpers import COMPLETES, A, approved, complete, plant, sent

HOUR_MS = 3_600_000


def refusal(call, *args, **options):
    with pytest.raises(Refused) as raised:
        call(*args, **options)
    return raised.value


def events(project):
    lines = (project.bus / "events/runtime.jsonl").read_text().splitlines()
    return [event["type"] for event in map(json.loads, lines) if event.get("taskId") == A]


# Dispatch.


def test_a_life_is_journalled_in_order(project, tasks):
    project.agents.script(handover=COMPLETES)
    tasks.create("A title", task_id=A, spec="Do it.")
    tasks.dispatch(A, wait_ms=60_000)
    tasks.review(A, "REVIEW_APPROVED")
    tasks.approve_release(A, "RELEASE_APPROVED")
    own = [each for each in events(project) if not each.startswith(("BUS_", "SESSION_", "TASK_STATUS"))]
    assert own == [
        "TASK_CREATED",
        "TASK_DISPATCHED",
        "IMPLEMENTATION_RECEIVED",
        "REVIEW_APPROVED",
        "RELEASE_APPROVED",
    ]


def test_a_completion_counts_whatever_the_clocks_say(project):
    ahead = Tasks(project.root, lambda: now() + HOUR_MS)
    project.agents.script(handover=COMPLETES)
    ahead.create("A title", task_id=A, spec="Do it.")
    assert ahead.dispatch(A, wait_ms=60_000)["task"]["status"] == "REVIEWING"


def test_an_agent_that_completes_and_then_fails_has_completed(project, tasks):
    project.agents.script(handover=[*COMPLETES, {"do": "exit", "code": 3}])
    tasks.create("A title", task_id=A, spec="Do it.")
    assert tasks.dispatch(A, wait_ms=60_000)["task"]["status"] == "REVIEWING"


def test_a_failure_ends_the_planners_wait_until_the_next_dispatch(project, tasks):
    project.agents.script(handover=[{"do": "exit", "code": 3}])
    tasks.create("A title", task_id=A, spec="Do it.")
    assert refusal(tasks.dispatch, A, wait_ms=60_000).reason == "AGENT_EXIT_NONZERO"
    assert tasks.status(A)["task"]["lastError"]["exitCode"] == 3
    assert refusal(Bus().wait, "codex", timeout_seconds=0).reason == "agent-failed"
    project.agents.script(handover=[])
    tasks.resume(A)
    tasks.dispatch(A, wait_ms=0)
    assert Bus().wait("codex", timeout_seconds=0) is None


def test_an_unnamed_role_follows_the_workflow(project, tasks):
    tasks.create("A title", task_id=A, spec="Do it.")
    config = json.loads((project.bus / "config.json").read_text())
    config["workflow"]["implementer"] = "other"
    project.put("config.json", json.dumps(config).encode())
    assert tasks.dispatch(A, wait_ms=0)["session"]["agent"] == "other"


def test_control_characters_are_typed_as_text(project, tasks):
    tasks.create("A title", task_id=A, spec="before\x03\x04\x1b[2Jafter")
    tasks.dispatch(A, wait_ms=0)
    assert project.agents.wait(lambda: project.heard(r"before\x03\x04\x1b[2Jafter"))
    assert "before\x03" in sent(project, "IMPLEMENT")[0].body


def test_the_longest_specification_and_feedback_arrive_whole(project, tasks):
    spec, feedback = "s" * 192 * 1024, "f" * 32 * 1024
    plant(project, "CHANGES_REQUESTED", spec=spec, reviewFeedback=feedback)
    tasks.dispatch(A, wait_ms=0)
    assert project.agents.wait(lambda: project.heard(spec) and project.heard(feedback))


def test_of_two_dispatches_at_once_one_is_refused(project, tasks):
    tasks.create("A title", task_id=A, spec="Do it.")

    def dispatch(_):
        try:
            return Tasks(project.root).dispatch(A, wait_ms=0)["task"]["status"]
        except Refused as refused:
            return refused.reason

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(dispatch, "ab")) == ["TASK_ALREADY_RUNNING", "WAITING_IMPLEMENTER"]
    assert len(project.sessions()) == len(sent(project, "IMPLEMENT")) == 1


# Being cut short.


def failing_at(monkeypatch, number, call):
    """Fail one publication, counted from zero. Return whether the call got that far."""
    publish, seen = disk.publish, []

    def counted(*args):
        seen.append(args)
        if len(seen) > number:
            raise OSError(28, "No space left on device")
        publish(*args)

    with monkeypatch.context() as patch:
        patch.setattr(disk, "publish", counted)
        try:
            call()
        except OSError:
            return True
    return False


def test_a_dispatch_that_is_cut_short_anywhere_is_finished_by_the_next(project, tasks, monkeypatch):
    for number in range(20):
        task_id, spec = f"task-n{number}", f"Do job {number}."
        tasks.create("A title", task_id=task_id, spec=spec)
        if not failing_at(monkeypatch, number, lambda: tasks.dispatch(task_id, wait_ms=0)):  # noqa: B023
            break
        assert tasks.dispatch(task_id, wait_ms=0)["task"]["status"] == "WAITING_IMPLEMENTER"
        assert project.agents.wait(lambda: project.heard(spec))  # noqa: B023
        project.catch_up()
        assert list(project.heard(spec).values()) == [1]
        assert sum(spec in each.body for each in sent(project, "IMPLEMENT")) == 1
    assert 4 < number < 19


@pytest.mark.parametrize("follower", ["review", "status"])
def test_a_review_that_is_cut_short_is_announced_once(project, tasks, monkeypatch, follower):
    for number in range(1, 20):
        task_id = f"task-n{number}"
        plant(project, "REVIEWING", task_id)

        def review(task_id=task_id):
            return tasks.review(task_id, "CHANGES_REQUESTED", feedback="Mend it.")

        if not failing_at(monkeypatch, number, review):
            break
        task = (review() if follower == "review" else tasks.status(task_id))["task"]
        assert (task["round"], len(task["reviewHistory"]), "announcing" in task) == (2, 1, False)
        assert len(sent(project, "CHANGES_REQUESTED")) == number
    assert 3 < number < 19


# Completions.


def test_a_short_hash_is_stored_in_full_and_a_branch_named_like_one_is_not_taken(project, tasks):
    plant(project, "WAITING_IMPLEMENTER")
    commit = project.commit(A)
    workspace.git(project.root, "branch", "abcdef0")
    project.send(Draft("impl", "codex", "IMPLEMENTATION_DONE", "Done", f"Task ID: {A}", "", "abcdef0"))
    assert [each["reason"] for each in tasks.status(A)["ignoredCompletions"]] == ["unknown-commit"]
    project.send(
        Draft("impl", "codex", "IMPLEMENTATION_DONE", "Done", f"Task ID: {A}", "", commit[:8].upper())
    )
    assert tasks.status(A)["task"]["implementationCommit"] == commit


def test_a_later_completion_does_not_replace_the_commit_under_review(project, tasks):
    plant(project, "WAITING_IMPLEMENTER")
    first = complete(project)
    tasks.status(A)
    complete(project)
    answer = tasks.status(A)
    assert answer["task"]["implementationCommit"] == first
    assert [each["reason"] for each in answer["ignoredCompletions"]] == ["not-waiting"]


def test_evidence_is_redacted_before_it_is_cut(project, tasks):
    plant(project, "WAITING_IMPLEMENTER")
    complete(project, body="password=" + "hush" * 2100)
    assert "hush" not in json.dumps(tasks.status(A))


def test_a_record_and_a_completion_may_be_saved_with_a_mark_and_crlf(project, tasks):
    plant(project, "WAITING_IMPLEMENTER")
    commit = complete(project, body="Round: 1")
    for path in (f"tasks/{A}.json", next(iter(project.mail().values())).path):
        project.put(path, b"\xef\xbb\xbf" + (project.bus / path).read_bytes().replace(b"\n", b"\r\n"))
    assert tasks.status(A)["task"]["implementationCommit"] == commit


# The gate.


def test_an_approval_is_of_no_use_to_another_task_or_a_later_review(project, tasks):
    approved(project, tasks)
    approval = tasks.approve_release(A, "RELEASE_APPROVED")["release"]
    assert tasks.approve_release(A, "RELEASE_APPROVED")["release"] == approval
    approved(project, tasks, "task-b2")
    project.put("releases/task-b2.approval.json", json.dumps(approval).encode())
    assert refusal(tasks.check_release, "task-b2").reason == "RELEASE_NOT_APPROVED"
    approved(project, tasks)
    assert refusal(tasks.check_release, A).reason == "RELEASE_NOT_APPROVED"


@pytest.mark.parametrize("commit", ["deadbeef", "HEAD", "work", None])
def test_a_peers_approved_task_needs_a_real_hash(project, tasks, commit):
    history = [{"decision": "REVIEW_APPROVED", "implementationCommit": commit}]
    plant(project, "APPROVED", implementationCommit=commit, reviewHistory=history)
    assert refusal(tasks.approve_release, A, "RELEASE_APPROVED").reason == "RELEASE_NOT_APPROVED"


def test_a_commit_that_was_swapped_after_the_review_is_not_released(project, tasks):
    approved(project, tasks)
    tasks.approve_release(A, "RELEASE_APPROVED")
    task = tasks.status(A)["task"] | {"implementationCommit": project.commit("more")}
    project.put(f"tasks/{A}.json", json.dumps(task).encode())
    assert "not the one that was reviewed" in str(refusal(tasks.check_release, A))


def test_an_annotated_tag_of_the_commit_passes_and_an_empty_revision_does_not(project, tasks):
    approved(project, tasks)
    tasks.approve_release(A, "RELEASE_APPROVED")
    workspace.git(project.root, "tag", "--annotate", "--message", "One", "v1")
    tasks.check_release(A, commit="v1")
    for revision in ("", "main", "--all", "0" * 40):
        assert refusal(tasks.check_release, A, commit=revision).reason == "RELEASE_NOT_APPROVED"


# Recovery.


def test_inspecting_and_checking_change_no_byte(project, tasks):
    plant(project, "WAITING_IMPLEMENTER", sessionId="session_12345678")
    complete(project)
    (project.bus / "locks").rmdir()
    (project.bus / "state/impl").rmdir()
    before = workspace.snapshot(project.root)
    facts = tasks.recover_inspect(A)
    refusal(tasks.check_release, A)
    assert workspace.snapshot(project.root) == before
    assert facts["recommendedRecovery"]["nextStep"] == "status"
    assert (facts["task"]["status"], facts["session"]["state"]) == ("WAITING_IMPLEMENTER", "failed")


@pytest.mark.parametrize(
    ("branch", "subject", "held"),
    [
        ("work", "Tidy up", True),
        ("work", "Mend task-a10", False),
        ("side", "Tidy up", False),
        ("side", f"Mend {A}.", True),
    ],
)
def test_which_commits_hold_a_claim_back(project, tasks, branch, subject, held):
    plant(project, "WAITING_IMPLEMENTER")
    project.send(Draft("codex", "impl", "IMPLEMENT", "Implement", f"Task ID: {A}"))
    Bus().wait("impl", lease_seconds=1)
    workspace.git(project.root, "checkout", "--quiet", "-B", branch)
    workspace.git(project.root, "commit", "--allow-empty", "--message", subject)
    workspace.git(project.root, "checkout", "--quiet", "work")
    holds = []
    recovered = Bus(clock=lambda: now() + HOUR_MS).recover(on_hold=holds.append)
    assert (len(holds), len(recovered)) == (held, not held)


def test_the_commit_that_a_dispatch_started_from_is_no_match(project, tasks):
    project.commit("something else")
    tasks.create("A title", task_id=A, spec="Do it.")
    tasks.dispatch(A, wait_ms=0)
    Bus().wait("impl", lease_seconds=1)
    (claim,) = Tasks(project.root, lambda: now() + HOUR_MS).recover_inspect(A)["staleClaims"]
    assert claim["matches"] == []
