"""`busref session`, `busref launch`, an adapter from another package, and `buscheck validate`."""

import json
import signal
import socketserver
import subprocess
import sys
import tempfile
import threading
import tomllib

import psutil
import pytest

from buscheck.agentbus.fake_agent import eventually
from buscheck.agentbus.workspace import git
from busref.agentbus.session import files
from tests.support import ROOT, command
from tests.transcript import run_page


def test_the_manual(tmp_path):
    run_page("session.md", tmp_path)


def test_a_prompt_is_utf8_in_any_locale(project, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("PYTHONUTF8", "0")
    project.add("parrot", "echo", "{prompt}")
    (project.root / "prompt").write_bytes("café".encode())
    flags = ("--agent", "parrot", "--prompt-file", "prompt")
    assert project.busref("launch", *flags).stdout == "café\n"
    assert project.shows(project.busref("session", "open", *flags).stdout.strip(), "café")


def test_output_cannot_steer_the_terminal(project):
    session = project.busref("session", "open", "--agent", "ann").stdout.strip()
    project.agents.order(
        project.run(), {"do": "print", "text": "one\n\x1b[31mred\x1b[0m \x1b]0;title\x07 token=abc\n"}
    )
    assert project.shows(session, "REDACTED]\r\n")
    read = project.busref("session", "read", "--id", session, "--max-lines", 1)
    assert read.stdout == "red \\x1b]0;title\\x07 token=[REDACTED]\n" and "left out" in read.stderr


def test_a_file_is_typed_the_same_however_it_was_saved(project):
    session, file = project.open(), project.root / "input.txt"
    for data in ("a\né\n".encode(), "\ufeffa\r\né\r\n\r\n".encode(), "a\né".encode("utf-16")):
        file.write_bytes(data)
        done = project.busref("session", "write", "--id", session, "--input-file", file)
    assert done.returncode == 1 and "save it as UTF-8" in done.stderr
    run = project.run()
    assert project.agents.wait(lambda: run.input == "a\né\n" * 2)


@pytest.mark.parametrize(
    ("words", "status", "code"),
    [
        ("session status", 2, "INVALID_AGENT_CONFIG"),
        ("session dance", 2, "INVALID_AGENT_CONFIG"),
        ("session read --id session_12345678 --cursor x", 2, "INVALID_AGENT_CONFIG"),
        ("session read --id session_12345678 --max-bytes 0", 1, "SESSION_RUNTIME_ERROR"),
        ("session close --id session_12345678", 1, "SESSION_NOT_FOUND"),
        ("session open --agent nobody", 1, "INVALID_AGENT_CONFIG"),
        ("launch --agent ann", 1, "INVALID_AGENT_CONFIG"),
    ],
)
def test_refusals(project, words, status, code):
    done = project.busref(*words.split(), "--json")
    assert (done.returncode, json.loads(done.stdout)["error"]["code"], done.stderr) == (status, code, "")


def launch(project, program, *words, adapter="generic-cli"):
    project.add("tool", sys.executable, "-c", program, adapter=adapter)
    return [
        sys.executable,
        "-m",
        "busref",
        "launch",
        "--root",
        project.root,
        "--agent",
        "tool",
        "--json",
        *words,
    ]


def finished(words):
    done = subprocess.run(words, capture_output=True, text=True, timeout=120)
    return json.loads(done.stdout), done.stderr


def test_a_one_shot_runs_once_with_the_stored_prompt_and_keeps_no_session(project):
    words = launch(project, "import sys; print(sys.argv[1:])")
    (project.root / ".agent-bus/launch/tool.txt").write_text("Do $(this).\n")
    project.bus.send("codex", "tool", "QUESTION", "s", "b")
    project.bus.set_state("tool", "ERROR")
    result, printed = finished(words)
    assert (result["launch"]["activations"], printed, files.ids(project.store)) == (
        1,
        "['Do $(this).']\n",
        [],
    )


@pytest.mark.parametrize(
    ("program", "flags", "code"),
    [
        ("raise SystemExit(3)", [], "AGENT_EXIT_NONZERO"),
        ("import time; time.sleep(600)", ["--timeout-ms", "50"], "AGENT_TIMEOUT"),
        ("from busref.agentbus import Bus; Bus().set_state('tool', 'ERROR')", [], "AGENT_RUNTIME_ERROR"),
    ],
)
def test_a_failure_ends_supervision_and_is_recorded(project, program, flags, code):
    words = launch(project, program, "--prompt", "go", *flags, adapter="antigravity-cli")
    project.bus.send("codex", "tool", "QUESTION", "s", "b")
    assert finished(words)[0]["error"]["code"] == code
    [log] = (project.root / ".agent-bus/logs").glob("*-tool-ERROR.json")
    assert json.loads(log.read_text())["code"] == code
    assert project.bus.status()["states"]["tool"]["state"] == "ERROR"


WORKER = """
import sys
from busref.agentbus import Bus
bus = Bus()
open("prompts", "a").write(sys.argv[-1] + "\\n")
if claim := bus.wait("tool", timeout_seconds=0):
    bus.complete(claim)
    bus.set_state("tool", "STOPPED")
"""


def test_work_wakes_a_supervised_agent_and_stopped_ends_it(project):
    words = launch(project, WORKER, "--prompt", "go", adapter="antigravity-cli")
    assert finished([*words, "--once"])[0]["launch"]["policy"] == "one-shot"
    prompts = project.root / "prompts"
    with subprocess.Popen(words, stdout=subprocess.PIPE) as supervisor:
        try:
            assert eventually(lambda: prompts.read_text() == "go\ngo\n" and not children(supervisor), 60)
            project.bus.send("codex", "tool", "STOP", "s", "b")
            assert json.loads(supervisor.communicate(timeout=60)[0])["launch"]["activations"] == 2
        finally:
            supervisor.kill()
    assert "Messages are waiting" in prompts.read_text().splitlines()[2]


def children(process):
    return psutil.Process(process.pid).children()


def test_termination_is_passed_on_and_is_no_error(project):
    words = launch(project, "import time; open('up', 'w'); time.sleep(600)", "--prompt", "go")
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as supervisor:
        assert eventually((project.root / "up").exists, 60)
        [agent] = children(supervisor)
        supervisor.terminate()
        assert supervisor.wait(60) == 128 + signal.SIGTERM
    assert not agent.is_running() and project.bus.status()["states"]["tool"] is None


@pytest.fixture
def desk(project, tmp_path, monkeypatch):
    """The example adapter as an installer would leave it, and the desktop program that it bridges to."""
    example = ROOT / "examples/socket-adapter"
    declared = tomllib.loads((example / "pyproject.toml").read_text())["project"]["entry-points"]
    (info := tmp_path / "site/socket_adapter-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: socket-adapter\nVersion: 1.0\n")
    [(group, entries)] = declared.items()
    rows = [f"{name} = {value}" for name, value in (entries | {"wrong": "json:JSONDecoder"}).items()]
    (info / "entry_points.txt").write_text("\n".join([f"[{group}]", *rows]))
    monkeypatch.setenv("PYTHONPATH", f"{info.parent}:{example}")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    prompts = []

    class Program(socketserver.StreamRequestHandler):
        def handle(self):
            prompts.append(json.loads(self.rfile.readline())["prompt"])
            git(
                project.root,
                "-c",
                "user.name=a",
                "-c",
                "user.email=a@example.invalid",
                "commit",
                "--allow-empty",
                "-mx",
            )
            answer = {"commit": git(project.root, "rev-parse", "HEAD"), "summary": "It works."}
            self.wfile.write(json.dumps(answer).encode() + b"\n")

    with (
        tempfile.TemporaryDirectory(dir="/tmp") as short,
        socketserver.UnixStreamServer(f"{short}/s", Program) as server,
    ):
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        project.add("desk", None, server.server_address, adapter="socket-bridge")
        yield prompts
        server.shutdown()


def test_the_example_adapter_carries_a_task_to_review(project, desk):
    project.busref(
        "task", "create", "--id", "task-a1", "--title", "t", "--spec", "Paint it.", "--implementer", "desk"
    )
    task = project.envelope("task", "dispatch", "--id", "task-a1", "--wait-ms", 60_000)["task"]
    assert (task["status"], task["implementationCommit"]) == (
        "REVIEWING",
        git(project.root, "rev-parse", "HEAD"),
    )
    assert len(desk) == 1 and "Paint it." in desk[0]


def test_the_example_adapter_is_supervised_by_launch(project, desk):
    for kind in ("IMPLEMENT", "STOP"):
        project.bus.send("codex", "desk", kind, "s", "Paint it.")
    assert (
        project.envelope("launch", "--agent", "desk", "--prompt", "go")["launch"]["policy"]
        == "bus-supervised"
    )
    assert project.bus.status()["queues"]["codex"]["new"] == len(desk) == 1


def test_an_adapter_that_is_absent_or_is_no_adapter_is_refused(project, desk):
    for name, code in (("absent", "UNSUPPORTED_CAPABILITY"), ("wrong", "INVALID_ADAPTER_CONFIG")):
        project.add(name, "cat", adapter=name)
        assert project.envelope("session", "open", "--agent", name)["error"]["code"] == code


def test_validate(project, tmp_path):
    session = project.open()
    project.run()  # only then does it answer Ctrl-C with an exit code
    project.busref("session", "close", "--id", session)
    assert "1 Session record" in command("buscheck", "validate", "--strict", project.root).stdout
    stored, folder = files.load(project.store, session), project.root / ".agent-bus/sessions"
    faults = [{"state": "asleep"}, {"id": session}, {"env": {}}, {"args": ["token=abc"]}, {"state": "failed"}]
    for number, fault in enumerate(faults):
        name = f"session_0000000{number}"
        (folder / f"{name}.json").write_text(json.dumps(stored | {"id": name} | fault))
    assert command("buscheck", "validate", project.root, "--json", tmp_path / "found.json").returncode == 1
    found = json.loads((tmp_path / "found.json").read_text())["findings"]
    rules = ["record.written", "record.written", "record.private", "record.redacted", "state.exited"]
    assert [each["rule"] for each in found] == [f"session.{rule}" for rule in rules]
