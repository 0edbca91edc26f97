"""The reference's Manager and Host, where the conformance suite does not reach."""

import os
import re
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from buscheck.agentbus.fake_agent import eventually
from buscheck.agentbus.workspace import snapshot
from busref.agentbus import Bus
from busref.agentbus.session import files, manager, sockets
from busspec.agentbus.envelope import Failure


def refusal(action, *arguments):
    with pytest.raises(Failure) as caught:
        action(*arguments)
    return caught.value.reason, str(caught.value)


def host_of(project, session):
    return psutil.Process(files.load(project.store, session)["hostPid"])


def python(project, program):
    project.add("script", sys.executable, "-c", program)
    session = project.open("script")
    assert project.shows(session, "ready")
    return session


def test_opens_at_once_share_one_session(project):
    with ThreadPoolExecutor(4) as pool:
        opened = list(pool.map(lambda _: project.envelope("session", "open", "--agent", "ann"), range(4)))
    assert len({each["session"]["id"] for each in opened}) == 1
    assert sorted(each["reused"] for each in opened) == [False, True, True, True]


def test_a_keyed_prompt_is_delivered_once(project):
    for prompt, key in (("first", "a"), ("first", "a"), ("second", "b"), ("second", "b"), ("last", None)):
        project.open(prompt=prompt, once=key)
    run = project.run()
    assert project.agents.wait(lambda: "last\n" in run.input)
    assert run.input == "first\nsecond\nlast\n"


def test_the_longest_line_arrives_whole(project):
    manager.write(project.store, project.open(), "界" * 262_144)
    run = project.run()
    assert project.agents.wait(lambda: run.input.endswith("\n"))
    assert run.input == "界" * 262_144 + "\n"


def test_a_line_that_line_editing_would_cut_is_refused(project):
    editing = "import os; os.system('stty icanon -echo'); print('ready'); print('got', len(input())); input()"
    session = python(project, editing)
    manager.write(project.store, session, "x" * 4000, submit=False)
    assert refusal(manager.write, project.store, session, "x" * 96)[0] == "SESSION_WRITE_FAILED"
    manager.write(project.store, session, "x" * 95)
    assert project.shows(session, "got 4095")


def test_an_agent_that_reads_nothing_fills_a_bounded_queue_and_can_still_be_interrupted(project):
    session = python(project, "import time; print('ready'); time.sleep(600)")
    for _ in range(15):
        manager.write(project.store, session, "x" * 262_144)
    with pytest.raises(Failure, match="yet to read"):
        for _ in range(3):
            manager.write(project.store, session, "x" * 262_144)
    manager.interrupt(project.store, session)
    assert (project.ended(session)["state"], project.shows(session, "KeyboardInterrupt")) == ("failed", True)


def test_close_ends_the_whole_process_group(project):
    child = "trap '' INT HUP TERM; echo ready; exec sleep 600"
    session = python(project, f"import subprocess; subprocess.run(['sh', '-c', {child!r}])")
    family = host_of(project, session).children(recursive=True)
    assert len(family) == 2
    assert manager.close(project.store, session, graceful=False)["state"] == "exited"
    assert eventually(lambda: not any(map(is_running, family)), 30)


def test_close_ends_jobs_and_descendants_and_spares_daemons_and_other_hosts(project):
    program = """
import os, signal, socket, time
def start(name, *steps):
    if os.fork(): return
    for number in (signal.SIGINT, signal.SIGHUP): signal.signal(number, signal.SIG_IGN)
    kept = [step() for step in steps]
    os.write(1, f"{name}={os.getpid()};".encode())
    time.sleep(60), os._exit(0)
def orphan():
    parent = os.getpid()
    if os.fork(): os._exit(0)
    while os.getppid() == parent: time.sleep(0.01)
def listen():
    (listener := socket.socket(socket.AF_UNIX)).bind("coordinate-agents-0.sock")
    return listener
start("job", os.setpgrp), start("orphan", os.setpgrp, orphan), start("tool", os.setsid)
start("daemon", os.setsid, orphan), start("host", os.setsid, listen)
os.write(1, b"ready;"), time.sleep(60)
"""
    session, names = python(project, program), ("job", "orphan", "tool", "daemon", "host")
    assert all(project.shows(session, f"{name}=") for name in names)
    found = re.findall(r"([a-z]+)=([0-9]+);", manager.read(project.store, session)["output"])
    started = {name: psutil.Process(int(pid)) for name, pid in found}
    try:
        manager.close(project.store, session)
        assert eventually(lambda: not any(is_running(started[name]) for name in names[:3]), 30)
        assert is_running(started["daemon"]) and is_running(started["host"])
    finally:
        for process in filter(is_running, started.values()):
            process.kill()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_paused_host_is_not_taken_for_dead(project, monkeypatch):
    session = project.open()
    host = host_of(project, session)
    host.suspend()
    try:
        with monkeypatch.context() as patch:
            patch.setattr(sockets, "ANSWER_SECONDS", 0.1)
            assert refusal(project.open)[0] == "SESSION_NOT_ATTACHED"
            assert [each["id"] for each in manager.listing(project.store)] == [session]
    finally:
        host.resume()
    assert project.open() == session


def test_a_killed_host_takes_its_agent_and_is_reported_without_a_write(project):
    session, run = project.open(), project.run()
    project.agents.order(run, {"do": "resist"})
    endpoint = files.load(project.store, session)["endpoint"]
    host_of(project, session).kill()
    assert eventually(lambda: not run.alive, 30)
    before = snapshot(project.root)
    read = manager.read(project.store, session)
    assert (read["state"], read["truncated"], snapshot(project.root)) == ("failed", True, before)
    assert project.open() != session
    assert files.load(project.store, session)["state"] == "failed" and not os.path.exists(endpoint)


@pytest.mark.parametrize("cause", ["terminate", "clean"])
def test_a_host_closes_its_agent_when_it_is_told_to_go_or_its_bus_is_deleted(project, cause):
    session, run = project.open(), project.run()
    host = host_of(project, session)
    host.terminate() if cause == "terminate" else project.bus.clean("DELETE_AGENT_BUS")
    assert project.agents.wait(lambda: not is_running(host) and run.events("interrupt"))
    assert not run.alive and (project.root / ".agent-bus").exists() == (cause == "terminate")


def test_a_deleted_socket_does_not_cost_the_session(project):
    session = project.open()
    os.unlink(endpoint := files.load(project.store, session)["endpoint"])

    def answers():
        return os.path.exists(endpoint) and manager.status(project.store, session)["state"] != "failed"

    assert eventually(answers, 30)
    assert project.open() == session


def test_a_long_temporary_directory_is_passed_over(project, monkeypatch):
    (deep := project.root / ("d" * 100)).mkdir()
    monkeypatch.setenv("TMPDIR", str(deep))
    assert Path(files.load(project.store, project.open())["endpoint"]).parent == Path("/tmp")


def test_bad_requests_and_a_stalled_client_do_not_upset_a_host(project):
    session = project.open()
    stored = files.load(project.store, session)
    with socket.socket(socket.AF_UNIX) as stalled:
        stalled.connect(stored["endpoint"])
        stalled.sendall(b'not JSON\n{"op": "sta')
        for request in (
            {"op": "dance"},
            {"op": "write"},
            {"op": "read", "cursor": "x"},
            {"op": "close", "timeoutMs": []},
        ):
            assert refusal(sockets.ask, stored, request)[0] == "SESSION_RUNTIME_ERROR"
        assert refusal(manager.resize, project.store, session, 0, 5)[0] == "SESSION_RUNTIME_ERROR"
        assert project.open() == session


def test_a_copy_of_a_bus_never_reaches_the_original_agent(project, tmp_path):
    session = project.open()
    copy = Bus(shutil.copytree(project.root, tmp_path / "copy"))
    assert manager.close(copy.store, session)["state"] == "failed"
    assert project.open() == session


def test_a_host_that_was_given_up_for_lost_leaves_no_agent_behind(project):
    session, run = project.open(), project.run()
    host = host_of(project, session)
    files.save(project.store, files.load(project.store, session) | {"state": "failed"})
    assert eventually(lambda: not run.alive and not is_running(host), 30)
    assert manager.status(project.store, session)["state"] == "failed"


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (b"#!/bin/sh\r\nexit\r\n", "EXECUTABLE_NOT_RUNNABLE", "CRLF"),
        (b"#!/usr/bin/env sh\r\nexit\r\n", "EXECUTABLE_NOT_RUNNABLE", "CRLF"),
        (b"\xef\xbb\xbf#!/bin/sh\nexit\n", "EXECUTABLE_NOT_RUNNABLE", "byte order mark"),
        (b"#!/usr/bin/env no-such-interpreter\n", "EXECUTABLE_NOT_RUNNABLE", "no-such-interpreter"),
        (b"exit\n", "SESSION_START_FAILED", "Exec format error"),
    ],
)
def test_a_script_that_cannot_run_is_refused_with_the_cause(project, content, code, cause):
    (project.root / "tool").write_bytes(content)
    (project.root / "tool").chmod(0o755)
    project.add("tool", "./tool")
    reason, message = refusal(project.open, "tool")
    assert reason == code and cause in message


def test_the_default_command_is_found_on_path_and_only_when_none_is_named(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project.agents.install("codex").parent), prepend=os.pathsep)
    assert project.resolve("codex").facts()["commandSource"] == "adapter-default"
    (project.home / ".coordinate-agents").mkdir(parents=True)
    for text, code in (
        ('{"agents": {"codex": {"command": "gone"}}}', "EXECUTABLE_NOT_FOUND"),
        ("{", "INVALID_AGENT_CONFIG"),
    ):
        (project.home / ".coordinate-agents/config.json").write_text(text)
        assert refusal(project.resolve, "codex")[0] == code
