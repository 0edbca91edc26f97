"""An order reaches the agent whole and once, or is said to be lost: with real programs, and with awkward ones."""

import json
import shutil
import sys

import pytest

from buscheck.agentbus.fake_agent import eventually
from buscheck.agentbus.workspace import git
from busref.agentbus import Tasks
from busref.agentbus.session import emulator, manager, sockets
from busspec.agentbus.envelope import Failure
from busspec.agentbus.session import protocol

ORDER = "First line.\n\tSecond, é界.\n" + "long " * 2000 + "\nLast line."


def agent(project, program):
    project.add("tool", sys.executable, "-c", f"import os, select, sys, termios, time, tty\n{program}")


def host_with(monkeypatch, change):
    start = f"from busref.agentbus.session import host, listening, typist; {change}; host.main()"
    monkeypatch.setattr(manager, "HOST_COMMAND", [sys.executable, "-c", start])


def fate(project, session, key="key"):
    def now():
        return protocol.fate(manager.await_text(project.store, session, key, 1000), key)

    assert eventually(lambda: now() in (protocol.DELIVERED, protocol.LOST), 60)
    return now()


def holds(project, name, text):
    path = project.root / name
    eventually(lambda: path.exists() and path.read_bytes() == text.encode(), 30)
    return path.read_bytes().decode() == text


def test_a_prompt_toolkit_application_gets_each_order_as_one_entry(project):
    pytest.importorskip("prompt_toolkit")
    program = """
from prompt_toolkit import prompt
while True:
    entry = prompt("> ")
    open("entries", "a", encoding="utf-8").write(f"<{entry}>")
    os.system("stty icanon; sleep 0.3")
"""
    agent(project, program)
    session = project.open("tool", ORDER, once="one")
    project.open("tool", ORDER, once="key")
    assert fate(project, session) == protocol.DELIVERED
    assert holds(project, "entries", f"<{ORDER}>" * 2)
    assert "cursor position requests" not in manager.read(project.store, session)["output"]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_gets_tabs_as_text_also_after_a_command_that_reads_nothing(project):
    project.add("tool", "bash", "--norc", "--noprofile", "+o", "history")
    project.open("tool", "sleep 0.3")
    project.open("tool", f"cat >> entries <<'END'\n{ORDER}\nEND", once="key")
    assert holds(project, "entries", f"{ORDER}\n")


def test_pythons_repl_runs_each_line_once(project, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    project.add("tool", sys.executable, "-q")
    note = "_ = open('entries', 'a').write({!r})".format
    project.open("tool", f"{note('a' * 5000)}\n{note('b')}")
    project.open("tool", note("c"))
    assert holds(project, "entries", "a" * 5000 + "bc")


COPY = "while True: os.write(os.open('entries', os.O_WRONLY | os.O_APPEND | os.O_CREAT), os.read(0, 65536))"


@pytest.mark.parametrize(
    "wait",
    [
        "",
        "os.fork() and sys.exit(os.wait()); os.setsid()",
        "select.select([0], [], [])",
        "(poll := select.poll()).register(0, select.POLLIN); poll.poll()",
        "(poll := select.epoll()).register(os.open('/dev/tty', os.O_RDONLY), select.EPOLLIN); poll.poll()",
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_nothing_is_typed_until_the_agent_is_seen_to_listen(project, monkeypatch, wait):
    host_with(monkeypatch, "typist.UNSEEN = typist.UNSEEN_AT_FIRST = 600")
    early = "select.select([os.pipe()[0]], [], [], 0.2); assert not select.select([0], [], [], 0)[0]"
    agent(project, f"{early}\n{wait}\n{COPY}")
    project.open("tool", ORDER)
    assert holds(project, "entries", f"{ORDER}\n")


def test_where_listening_cannot_be_seen_a_text_that_is_discarded_unread_is_typed_again(project, monkeypatch):
    host_with(monkeypatch, "listening.CALLS = {}; typist.UNSEEN = typist.UNTOUCHED = 0")
    agent(project, f"while not os.path.exists('go'): time.sleep(0.01)\ntty.setraw(0)\n{COPY}")
    session = project.open("tool", ORDER, once="key")
    assert project.shows(session, "First line.")
    manager.await_text(project.store, session, "key", 200)
    (project.root / "go").touch()
    assert holds(project, "entries", f"{ORDER}\r") and fate(project, session) == protocol.DELIVERED


def dispatch(project, spec="Paint the shed."):
    tasks = Tasks(project.root)
    task = tasks.create("Paint", spec=spec, implementer="tool")["task"]
    return tasks, task["id"], lambda: tasks.dispatch(task["id"], wait_ms=0)


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("pass", "ended before"),
        ("time.sleep(600)", "read nothing"),
        ("os.read(0, 5); tty.setraw(0); time.sleep(600)", "discarded"),
        ("os.system('stty icanon'); input(); time.sleep(600)", "would cut a line"),
    ],
)
def test_a_dispatch_says_that_its_order_was_lost(project, monkeypatch, program, reason):
    if reason == "read nothing":
        host_with(monkeypatch, "typist.DEAF = 0.3")
    agent(project, program)
    tasks, task_id, run = dispatch(project, ORDER)
    with pytest.raises(Failure, match=f"the order did not reach tool: .*{reason}"):
        run()
    task = tasks.status(task_id)["task"]
    assert (task["status"], task["lastError"]["code"]) == ("ERROR", "SESSION_WRITE_FAILED")


def test_an_agent_that_claims_its_order_need_not_read_its_terminal(project):
    agent(project, "from busref.agentbus import Bus; Bus().wait('tool', timeout_seconds=60); time.sleep(600)")
    result = dispatch(project)[2]()
    assert (result["task"]["status"], result["delivery"]) == ("WAITING_IMPLEMENTER", "delivered")


def test_an_order_for_an_agent_at_work_is_queued_until_it_listens(project, monkeypatch):
    host_with(monkeypatch, "typist.BUSY = 0.1")
    agent(project, f"input(); print('at work')\nwhile not os.path.exists('go'): time.sleep(0.01)\n{COPY}")
    assert project.shows(project.open("tool", "Work."), "at work")
    assert dispatch(project)[2]()["delivery"] == "queued"
    (project.root / "go").touch()
    entries = project.root / "entries"
    assert eventually(lambda: entries.exists() and entries.read_text().endswith("evidence.\n"), 30)
    assert entries.read_text().count("Paint the shed.") == 1


@pytest.mark.parametrize(
    ("printed", "answer"),
    [
        ("one\r\n界é\x1b[1;38:2::1:2:3m\x1b[>4;2m\x1b[?u\x1bP+q54\x1b\\\x1b]0;title\x07\x1b[6n", "[2;4R"),
        ("\x1b[s\x1b[999;999H\x1b[6n\x1b[u\x1b[1;2;3;4A\x1b[?6n", "[24;80R\x1b[?1;1R"),
        ("line\r\n" * 5000 + "ab\x1b[6n", "[24;3R"),
        ("\x1b[c\x1b[>c\x1b[5n\x1b[18t", "[?62;22c\x1b[>1;0;0c\x1b[0n\x1b[8;24;80t"),
        ("\x1b[?1;2004h\x1b[?2004$p\x1b[?2026$p", "[?2004;1$y\x1b[?2026;0$y"),
        ("\x1b]11;?\x1b\\\x1b[>q", "]11;rgb:0000/0000/0000\x1b\\\x1bP>|busref\x1b\\"),
    ],
    ids=["cursor", "corner", "scrolled", "device", "modes", "colour"],
)
def test_queries_are_answered_wherever_the_output_is_split(printed, answer):
    for pieces in ([printed], printed):
        terminal = emulator.Emulator(80, 24)
        for piece in pieces:
            terminal.feed(piece)
        assert terminal.answers.decode() == f"\x1b{answer}"
        terminal.feed(terminal.answers.decode())
        assert terminal.answers.decode() == f"\x1b{answer}", "an echoed answer was taken for a query"


def test_answers_that_are_never_read_are_bounded():
    terminal = emulator.Emulator(80, 24)
    terminal.feed("\x1b[c" * 10_000)
    assert emulator.MAX_ANSWER_BYTES <= len(terminal.answers) < emulator.MAX_ANSWER_BYTES + 20


def test_status_reports_a_queued_order_that_was_lost_later(project, monkeypatch):
    host_with(monkeypatch, "typist.BUSY = 0.1")
    agent(project, "input(); print('at work'); time.sleep(600)")
    session = project.open("tool", "Work.")
    assert project.shows(session, "at work")
    tasks, task_id, run = dispatch(project)
    assert run()["delivery"] == "queued"
    manager.close(project.store, session)
    assert "closed before the agent had read it" in tasks.status(task_id)["task"]["lastError"]["message"]


def test_an_order_is_not_called_delivered_because_its_host_has_stopped_answering(project, monkeypatch):
    def unanswered(*_):
        raise Failure("SESSION_NOT_ATTACHED", "the Session's Host does not answer")

    def falling_silent(*arguments):
        patch.setattr(sockets, "ask", unanswered)
        return await_text(*arguments)

    project.add("tool", "sleep", "600")
    await_text = manager.await_text
    with monkeypatch.context() as patch:
        patch.setattr(manager, "await_text", falling_silent)
        assert dispatch(project)[2]()["delivery"] == "waiting"


def test_a_subtasks_dispatch_says_that_its_order_was_lost(project):
    agent(project, "os.read(0, 5); tty.setraw(0); time.sleep(600)")
    author = ("-c", "user.name=a", "-c", "user.email=a@example.invalid")
    git(project.root, *author, "commit", "--allow-empty", "-mx")
    parent = {"id": "task-g1", "title": "Graph", "planner": "codex", "reviewer": "codex"}
    subtask = {"id": "a", "implementer": "tool", "spec": "Work.", "dependsOn": []}
    graph = {"schemaVersion": 1, "maxConcurrency": 1, "parentTask": parent, "subtasks": [subtask]}
    (file := project.root.with_name("graph.json")).write_text(json.dumps(graph))
    assert project.envelope("task", "graph-create", "--input", file)["ok"]
    try:
        answer = project.envelope(
            "task", "graph-dispatch", "--id", "task-g1", "--subtask", "a", "--session-wait-ms", 0
        )
    finally:
        project.busref("task", "graph-stop", "--id", "task-g1")
    assert "the order did not reach tool" in answer["error"]["message"]
