"""The queue's commands as users run them, and the check of another implementation's."""

import json
import os
import pty
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from buscheck.agentbus.workspace import git, snapshot
from busref import cli
from busref.agentbus import Bus, Graphs, Tasks
from tests.queue.command_faults import FAULTS
from tests.support import assert_passes, caught, command, rows, run_suite

SEND = ["send", "--from", "codex", "--to", "antigravity", "--type", "IMPLEMENT"]


@pytest.fixture
def bus(git_repository, monkeypatch):
    monkeypatch.chdir(git_repository)
    return Bus()


@pytest.fixture
def busref(bus, monkeypatch, capfd):
    def run(*words):
        monkeypatch.setattr("sys.argv", ["busref", *map(str, words)])
        return cli.main(), *capfd.readouterr()

    return run


def send(bus, subject="s", body="b", to="antigravity"):
    return Path(bus.send("codex", to, "IMPLEMENT", subject, body))


# Sending.


@pytest.mark.parametrize("value", ["--dry-run", "--", "-h", "--x=y", "---\ntitle: t\n---", "--to be or not"])
def test_a_value_may_start_with_dashes(busref, value):
    status, path, _ = busref(*SEND, "--body", value, "--subject=--body")
    assert status == 0
    assert Path(path.strip()).read_text().endswith(f'subject: "--body"\n---\n{value}\n')


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (
            ["--subject", "--body", "b"],
            "--subject needs a value; if that is the word after it, write --subject=VALUE",
        ),
        (["--body", "b", "--subject"], "--subject needs a value"),
        (["--subject", "two", "words", "--body", "b"], "'words' follows no flag"),
        (["--subject", "s", "--body", "b", "--body-file", __file__], "--body or --body-file, not both"),
        (["--subject", "caf\udce9", "--body", "b"], "--subject is not UTF-8 (byte 3)"),
    ],
)
def test_a_send_that_would_lose_something_is_refused(busref, words, said):
    status, output, errors = busref(*SEND, *words)
    assert (status, output, os.path.exists(".agent-bus")) == (1, "", False)
    assert said in errors


def test_the_body_may_come_from_standard_input(bus):
    words = (*SEND, "--subject", "s", "--body-file", "-")
    body = "é\n" * 100_000
    sent = command("busref", *words, input=body, encoding="utf-8")
    assert Path(sent.stdout.strip()).read_text(encoding="utf-8").endswith(f"---\n{body}\n")
    assert "standard input is empty" in command("busref", *words, input="").stderr


@pytest.mark.parametrize(("body", "said"), [("", "is empty"), ("h\0i\0", "holds NUL bytes"), ("hi", None)])
def test_a_doubtful_body_is_sent_with_a_warning(busref, tmp_path, body, said):
    (file := tmp_path / "body").write_text(body)
    status, path, errors = busref(*SEND, "--subject", "s", "--body-file", file)
    assert (status, Path(path.strip()).read_text().endswith(f"---\n{body}\n")) == (0, True)
    assert f"{file} {said}" in errors if said else not errors


def test_a_peers_file_name_cannot_steer_the_terminal(bus):
    path = send(bus)
    path.rename(path.with_name("\x1b[2J.md"))
    near, far = pty.openpty()
    with open(near, "rb", buffering=0) as screen, open(far, "wb") as terminal:
        subprocess.run([sys.executable, "-m", "busref", "wait", "--agent", "antigravity"], stdout=terminal)
        assert screen.read(4096).endswith(b"/processing/\\x1b[2J.md\r\n")


def test_json_cannot_steer_the_terminal(bus, busref):
    bus.set_state("codex", "IDLE", details="é\x9b2J\u202e")
    output = busref("status")[1]
    assert '"é\\u009b2J\\u202e"' in output
    assert json.loads(output)["states"]["codex"]["details"] == "é\x9b2J\u202e"


def test_git_is_not_asked_again_at_the_top_of_a_repository_with_a_bus(bus, git_repository, monkeypatch):
    bus.init()
    monkeypatch.setenv("PATH", "")
    assert Bus().store.repository == bus.store.repository


# Looking at messages.


def test_messages_are_listed_and_none_is_claimed(bus, busref, git_repository):
    assert busref("messages")[1] == "no messages\n"
    assert not os.path.exists(".agent-bus")
    for subject in ("done", "claimed", "waiting"):
        send(bus, subject)
    bus.complete(bus.wait("antigravity"))
    bus.wait("antigravity")
    send(bus, "back", to="codex").with_name("note.md").write_text("no header")
    before = snapshot(git_repository)

    def listed(*words):
        return [
            (row[0], row[1], row[-1])
            for row in map(str.split, busref("messages", *words)[1].splitlines()[1:])
        ]

    unfinished = [("antigravity", "new", "waiting"), ("antigravity", "processing", "claimed")]
    assert listed() == [("codex", "new", "back"), ("codex", "new", "header"), *unfinished]
    assert listed("--agent", "antigravity") == unfinished
    assert listed("--stage", "processed") == [("antigravity", "processed", "done")]
    assert "[unknown-agent]" in busref("messages", "--agent", "nobody")[2]
    assert "'old' is not a stage" in busref("messages", "--stage", "old")[2]
    assert snapshot(git_repository) == before


def test_a_message_is_read_by_its_id_or_its_name_and_stays_text(bus, busref):
    path = send(bus, "\x1b[2J" + "s" * 5000, "one\r\n\x1b]0;title\x07\ttwo\rthree")
    send(bus)
    listed = json.loads(busref("messages", "--json")[1].splitlines()[0])
    assert (listed["path"], listed["subject"][:5]) == (str(path), "\x1b[2Js")
    assert "\x1b" not in busref("messages")[1]
    for name in (listed["id"][:12], path.name, path):
        assert busref("messages", "--id", name)[1].endswith("---\none\n\\x1b]0;title\\x07\ttwo\\rthree\n")
    assert json.loads(busref("messages", "--id", path, "--json")[1])["body"].endswith("two\rthree")
    assert "there is no message ''" in busref("messages", "--id", "")[2]
    shutil.copy(path, path.with_name("again.md"))
    assert "2 messages match" in busref("messages", "--id", listed["id"])[2]


def test_looking_at_messages_follows_no_link(bus, busref, tmp_path):
    inbox = send(bus, "secret").parent
    outside = inbox.rename(tmp_path / "outside")
    inbox.symlink_to(outside)
    assert "[unsafe-path]" in busref("messages")[2]
    inbox.unlink()
    inbox.mkdir()
    (inbox / "link.md").symlink_to(next(outside.iterdir()))
    assert "secret" not in busref("messages")[1]
    assert "[unsafe-path]" in busref("messages", "--id", "link.md")[2]


# A copy of a bus.

GRAPH = {
    "schemaVersion": 1,
    "maxConcurrency": 1,
    "parentTask": {"id": "task-graph", "title": "The graph", "planner": "codex", "reviewer": "codex"},
    "subtasks": [{"id": "first", "implementer": "antigravity", "spec": "Do it.", "dependsOn": []}],
}


@pytest.mark.parametrize(
    "place", ["report/.agent-bus", "renamed", "repo/bugs/.agent-bus", "repo/bugs/renamed"]
)
def test_a_copy_is_read_and_never_changed(bus, busref, tmp_path, place):
    send(bus, "copied")
    Tasks().create("The Task", task_id="task-a1")
    Graphs().create(GRAPH)
    copy = shutil.copytree(".agent-bus", tmp_path / place)
    for folder, _, _ in os.walk(copy, topdown=False):  # as git and some archives do
        if not os.listdir(folder):
            os.rmdir(folder)
    bus.clean("DELETE_AGENT_BUS")
    before = snapshot(tmp_path)
    for root in {copy, copy.parent if copy.name == ".agent-bus" else copy}:
        for words, shown in {
            "status": '"new": 1',
            "agent-list": "antigravity",
            "messages": "copied",
            "events": "TASK_CREATED",
            "task list": "The Task",
            "task status": "The Task",
            "task status --id task-graph": "The graph",
            "task graph-inspect task-graph": "first",
            "session list --json": '"sessions":[]',
        }.items():
            assert shown in busref(*words.split(), "--root", root)[1], words
        for words in ("wait --agent antigravity", "task stop", "clean --confirm DELETE_AGENT_BUS"):
            assert "can only be read" in busref(*words.split(), "--root", root)[2]
    assert snapshot(tmp_path) == before


def test_a_copy_leads_to_no_file_outside_it(bus, busref, tmp_path):
    bus.set_state("codex", "IDLE", details="private")
    copy = shutil.copytree(".agent-bus", tmp_path / "copy", ignore=shutil.ignore_patterns("state"))
    (copy / "state").symlink_to(bus.store.path("state"))
    assert busref("status", "--root", copy)[1:] == (
        "",
        f"busref: {copy}/state/codex is reached through a symbolic link [unsafe-path]\n",
    )


def test_with_no_root_a_repositorys_own_bus_comes_before_a_copy(bus, busref, tmp_path, monkeypatch):
    bus.init()
    for copy, found in [
        (tmp_path / "repo/old/.agent-bus", bus.store.directory),
        (tmp_path / "out/.agent-bus", None),
    ]:
        monkeypatch.chdir(shutil.copytree(bus.store.directory, copy).parent)
        assert json.loads(busref("status")[1])["bus"] == (found or str(copy))


def test_the_bus_of_a_linked_work_tree_is_no_copy(bus, busref, git_repository, tmp_path):
    git(
        git_repository,
        "-c",
        "user.name=a",
        "-c",
        "user.email=a@example.org",
        "commit",
        "--allow-empty",
        "-mx",
    )
    git(git_repository, "worktree", "add", str(tmp_path / "linked"))
    for root in ("linked", "linked/.agent-bus"):
        assert busref("init", "--root", tmp_path / root)[0] == 0


# The check of a command line.

RULES = {"rules": ["queue.command.*"], "strict": True}


def with_fault(name):
    return {"agent-bus-cli": shlex.join([sys.executable, "-m", "tests.queue.command_faults", name])}


@pytest.mark.parametrize(("rule", "name"), [(rule, name) for rule in FAULTS for name in FAULTS[rule]])
def test_a_planted_fault_is_blamed_on_its_rule(rule, name):
    assert [step["op"] for step in caught(with_fault(name), rule, shrink=False)["steps"]] == ["run-send"]


def test_a_command_that_warns_or_refuses_instead_is_not_blamed():
    report = run_suite(with_fault("legal"), **RULES)
    assert_passes(report)
    assert rows(report, "passed").keys() == FAULTS.keys()


def test_a_target_with_no_command_line_skips_the_check():
    report = run_suite({"python": "busref.harness:Harness"}, **RULES)
    assert all("no command line" in rows(report, "skipped")[rule]["reason"] for rule in FAULTS)


def test_what_coordinate_agents_breaks(upstream_bus):
    report = run_suite({"agent-bus-cli": shlex.join(upstream_bus)}, shrink=False, **RULES)
    assert rows(report, "passed").keys() == {"queue.command.locale", "queue.command.unheard"}
    assert len(rows(report, "failed")) == 4
