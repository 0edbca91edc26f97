"""`busref task`, `busref launch --id` and `buscheck validate`, as users run them."""

import json
import os
import sys

import pytest

from busref import cli
from busref.agentbus import Bus
from tests.support import command
from tests.task.helpers import A, approved, plant, sent


@pytest.fixture
def busref(project, monkeypatch, capfd):
    def run(*words):
        monkeypatch.setattr("sys.argv", ["busref", *map(str, words)])
        return cli.main(), *capfd.readouterr()

    return run


@pytest.mark.parametrize(
    ("words", "status", "name", "code", "cause"),
    [
        (["status", "--id", "task-none"], 1, "task.status", "TASK_NOT_FOUND", "no Task task-none"),
        (["status"], 1, "task.status", "TASK_NOT_FOUND", "has no Task"),
        (["status", "--id", "../x"], 1, "task.status", "TASK_STATE_CONFLICT", "not a Task id"),
        (["stop", "--id", ""], 1, "task.stop", "TASK_STATE_CONFLICT", "not a Task id"),
        (["create", "--title", " "], 1, "task.create", "TASK_STATE_CONFLICT", "needs a title"),
        (["create", "--title", "x" * 4097], 1, "task.create", "TASK_STATE_CONFLICT", "over 4 KiB"),
        (["create", "--title", os.fsdecode(b"\xff")], 1, "task.create", "TASK_STATE_CONFLICT", "not UTF-8"),
        (["create", "--title", "T", "--planner", "who"], 1, "task.create", "INVALID_AGENT_CONFIG", "'who'"),
        (["create", "--title", "T", "--spec-file", "none"], 1, "task.create", "AGENT_RUNTIME_ERROR", "none"),
        (["dispatch", "--id", A, "--wait-ms", "-1"], 1, "task.dispatch", "INVALID_AGENT_CONFIG", "from 0"),
        (["create"], 2, "parse", "INVALID_AGENT_CONFIG", "--title is required"),
        (["create", "--titel", "T"], 2, "parse", "INVALID_AGENT_CONFIG", "--titel"),
        (["finish"], 2, "parse", "INVALID_AGENT_CONFIG", "task finish"),
    ],
)
def test_a_refusal_names_its_cause(busref, words, status, name, code, cause):
    found, output, _ = busref("task", *words, "--json")
    answer = json.loads(output)
    assert (found, answer["ok"], answer["command"], answer["error"]["code"]) == (status, False, name, code)
    assert cause in answer["error"]["message"]
    found, output, errors = busref("task", *words)
    assert (found, output) == (1, "")
    assert cause in errors


@pytest.mark.parametrize("saved", [b"One\nTwo", b"\xef\xbb\xbfOne\r\nTwo\r\n", b"\n\nOne\rTwo\n\n"])
def test_a_specification_file_as_people_save_it(busref, tmp_path, saved):
    (tmp_path / "spec").write_bytes(saved)
    _, output, _ = busref("task", "create", "--title", "-T", "--spec-file", tmp_path / "spec", "--json")
    assert [json.loads(output)["task"][key] for key in ("title", "spec")] == ["-T", "One\nTwo"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_file_in_another_encoding_is_refused(busref, tmp_path, encoding):
    (tmp_path / "spec").write_text("Café", encoding)
    status, _, errors = busref("task", "create", "--title", "T", "--spec-file", tmp_path / "spec")
    assert status == 1
    assert "save it as UTF-8" in errors


def test_an_empty_file_does_not_pass_for_no_specification(busref, project, tmp_path):
    plant(project, "SPEC_READY")
    (tmp_path / "spec").write_text("\n")
    assert "spec is empty" in busref("task", "dispatch", "--spec-file", tmp_path / "spec")[2]


def test_a_title_cannot_steer_the_terminal(busref):
    _, output, _ = busref("task", "create", "--id", A, "--title", "a\x1b[2J\nb")
    assert output.startswith(f"{A}  CREATED  round 1  a\\x1b[2J\\nb\n")


def test_no_id_means_the_latest_open_task_unless_a_record_is_damaged(busref, project):
    plant(project, "CREATED", "task-old", updatedAt="2020-01-01T00:00:00.000Z")
    plant(project, "CREATED", "task-open", updatedAt="2021-01-01T00:00:00.000Z")
    plant(project, "STOPPED", "task-stopped")
    assert busref("task", "status")[1].startswith("task-open ")
    project.put("tasks/task-torn.json", b"{")
    assert "task-torn.json cannot be used" in busref("task", "stop")[2]
    listed = json.loads(busref("task", "list", "--json")[1])
    assert [each["id"] for each in listed["tasks"]] == ["task-stopped", "task-open", "task-old"]
    assert [each["id"] for each in listed["damaged"]] == ["task-torn"]


def test_a_review_keeps_the_evidence_that_it_is_given(busref, project):
    plant(project, "REVIEWING")
    words = ("task", "review", "--decision", "REVIEW_APPROVED", "--json", "--evidence")
    assert "nested more than 32" in busref(*words, '{"a":' * 40 + "1" + "}" * 40)[1]
    assert "not a JSON object" in busref(*words, "[]")[1]
    assert json.loads(busref(*words, '{"tests": 12}')[1])["task"]["reviewHistory"][0]["evidence"] == {
        "tests": 12
    }


def test_a_record_that_is_a_link_is_not_followed(busref, project):
    plant(project, "CREATED")
    (project.bus / f"tasks/{A}.json").rename(project.home / "task.json")
    (project.bus / f"tasks/{A}.json").symlink_to(project.home / "task.json")
    assert "is a link" in busref("task", "stop", "--id", A)[2]


def test_validate_reports_each_faulty_record(project, tasks, tmp_path):
    approved(project, tasks)
    approval = tasks.approve_release(A, "RELEASE_APPROVED")["release"]
    assert command("buscheck", "validate", "--strict", project.root).returncode == 0
    project.put("tasks/task-torn.json", b"{")
    project.put("tasks/task-copy.json", (project.bus / f"tasks/{A}.json").read_bytes())
    plant(project, "APPROVED", "task-empty")
    plant(project, "CREATED", "task-early")
    for name in ("task-early", "task-empty", "task-gone"):
        project.put(f"releases/{name}.approval.json", json.dumps(approval).encode())
    project.put("releases/task-torn.approval.json", b"{}")
    assert command("buscheck", "validate", project.root, "--json", tmp_path / "found").returncode == 1
    found = json.loads((tmp_path / "found").read_text())["findings"]
    assert {(os.path.basename(each["file"]), each["rule"]) for each in found if each["rule"]} == {
        ("task-torn.json", "task.record.shape"),
        ("task-copy.json", "task.record.shape"),
        ("task-empty.json", "task.completion.commit"),
        ("task-empty.json", "task.review.needs-completion"),
        ("task-empty.json", "task.workflow.steady"),
        ("task-early.approval.json", "task.release.reviewed"),
        ("task-gone.approval.json", "task.release.reviewed"),
        ("task-empty.approval.json", "task.release.one-commit"),
        ("task-torn.approval.json", "task.release.opens"),
    }


# `launch --id`

IMPLEMENTER = """
import subprocess, sys
from busref.agentbus import Bus
order = sys.argv[-1]
open("../order", "w").write(order)
if "Fail" in order:
    sys.exit(3)
if "Interrupt" in order:
    import os, time
    os.kill(os.getppid(), 15), time.sleep(600)
if "Finish" in order:
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "--allow-empty", "-qmx"])
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    Bus().send("tool", "codex", "IMPLEMENTATION_DONE", "Done", "Task ID: task-a1", related_commit=commit)
"""


@pytest.mark.parametrize(
    ("spec", "exit_status", "status"),
    [
        ("Finish", 0, "REVIEWING"),
        ("Linger", 0, "WAITING_IMPLEMENTER"),
        ("Fail", 1, "ERROR"),
        ("Interrupt", 143, "STOPPED"),
    ],
)
def test_launch_runs_a_tasks_implementer_with_its_order(project, tasks, spec, exit_status, status):
    Bus().add_agent("tool", "generic-cli", command=sys.executable, args=["-c", IMPLEMENTER])
    tasks.create("A title", task_id=A, spec=spec, implementer="tool")
    assert command("busref", "launch", "--id", A, "--prompt", "Be brief.").returncode == exit_status
    [order] = sent(project, "IMPLEMENT")
    assert (project.root / "../order").read_text() == f"Be brief.\n\n{order.body}".removesuffix("\n")
    assert [tasks.status(A)["task"][key] for key in ("status", "sessionId")] == [status, None]
    if status in ("REVIEWING", "ERROR"):
        assert command("buscheck", "validate", "--strict", project.root).returncode == 0


@pytest.mark.parametrize(
    ("status", "words", "said"),
    [
        ("SPEC_READY", ["--id", A, "--agent", "other"], "is impl, and not other"),
        ("WAITING_IMPLEMENTER", ["--id", A], "TASK_ALREADY_RUNNING"),
        ("SPEC_READY", ["--id", "task-none"], "TASK_NOT_FOUND"),
        ("SPEC_READY", [], "--agent or --id is required"),
    ],
)
def test_a_launch_that_is_refused_leaves_its_task_alone(busref, project, tasks, status, words, said):
    task = plant(project, status, workflowRoles=[])
    assert said in busref("launch", *words)[2]
    assert (tasks.all()["tasks"], sent(project, "IMPLEMENT")) == ([task], [])
