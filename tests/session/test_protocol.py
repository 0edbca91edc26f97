"""The reference's Host and Manager keep to the socket's protocol, and so does coordinate-agents' Host."""

import json
import socket
from contextlib import contextmanager

import pytest

from buscheck import schemas
from buscheck.agentbus.fake_agent import eventually
from buscheck.engine.plan import Plan
from busref.agentbus import Tasks
from busref.agentbus.session import files, manager, sockets


@contextmanager
def connected(project, session):
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.settimeout(60)
        connection.connect(files.load(project.store, session)["endpoint"])

        def exchange(line):
            connection.sendall(line.encode() + b"\n")
            return json.loads(replies.readline())

        def ask(op, **fields):
            request = {"id": f"{op} 7", "op": op, "unheardOf": 1, **fields}
            assert schemas.problem(f"session/host#{op}.request", request) is None
            reply = exchange(json.dumps(request))
            assert schemas.problem(f"session/host#{op}.reply", reply) is None and reply["id"] == request["id"]
            return reply["result"]

        yield ask, exchange


def converse(project, session):
    """Every operation, on one connection."""
    run = project.run()
    project.agents.order(run, {"do": "on_interrupt", "actions": []})
    with connected(project, session) as (ask, exchange):
        for line, request_id in (
            ("{", None),
            ('{"id": 1, "op": "dance"}', 1),
            ('{"id": 2, "op": "write"}', 2),
        ):
            refusal = exchange(line)
            assert schemas.problem("session/host#refusal", refusal) is None and refusal["id"] == request_id
        assert ask("status")["pid"] == run.pid
        ask("write", input="é", submit=False)
        ask("write", input="token=x", once="a")
        assert project.agents.wait(lambda: run.input == "étoken=x\n")
        assert eventually(lambda: "étoken=" in ask("read", cursor=0, maxLines=5, maxBytes=99)["output"], 30)
        assert project.shows(session, "token=[REDACTED]")
        assert eventually(lambda: not ask("read", cursor=ask("read")["nextCursor"])["output"], 30)
        assert eventually(lambda: "undelivered" not in ask("status", once="a", timeoutMs=1000), 30)
        assert ask("resize", cols=91, rows=17)["cols"] == 91
        ask("interrupt")
        assert project.agents.wait(lambda: run.events("interrupt"))
        project.agents.order(run, {"do": "on_interrupt", "actions": [{"do": "exit"}]})
        assert ask("close", timeoutMs=30_000)["state"] == "exited" and not run.alive


def test_the_references_host(project):
    converse(project, project.open())


def test_coordinate_agents_host(project, upstream):
    project.add("bob", str(project.agents.install("bob")), "converse")
    with Plan(upstream).connect() as theirs:
        theirs.call("open", {"root": str(project.root)})
        converse(project, theirs.call("session.open", {"agent": "bob"})["session"]["id"])


def test_a_text_that_is_never_read_is_listed_as_waiting_and_then_as_lost(project):
    project.add("deaf", "sleep", "600")
    with connected(project, session := project.open("deaf")) as (ask, _):
        ask("write", input="hello", once="a")
        assert ask("status", once="a", timeoutMs=10)["undelivered"] == {"a": {"state": "waiting"}}
        lost = ask("close", graceful=False)["undelivered"]
    assert lost["a"]["state"] == "lost" and files.load(project.store, session)["undelivered"] == lost


def test_the_managers_requests_fit_and_it_needs_no_optional_field(project, monkeypatch):
    """As with the Host of another implementation, or of an earlier release."""
    ask, seen = sockets.ask, set()

    def plainly(session, request, *rest):
        assert schemas.problem(f"session/host#{request['op']}.request", {"id": "1", **request}) is None
        seen.add(request["op"])
        result = ask(session, {key: value for key, value in request.items() if key != "once"}, *rest)
        return {
            key: result[key] for key in result.keys() - {"undelivered", "closing", "redacted", "skippedBytes"}
        }

    monkeypatch.setattr(sockets, "ask", plainly)
    session, run, tasks = project.open(), project.run(), Tasks(project.root)
    task = tasks.create("Paint", spec="Paint the shed.", implementer="ann")["task"]
    assert tasks.dispatch(task["id"], wait_ms=0)["task"]["sessionId"] == session
    assert project.agents.wait(lambda: "Paint the shed." in run.input) and project.shows(session, "shed")
    manager.await_text(project.store, session, "a", 10)
    manager.resize(project.store, session, 80, 24)
    manager.interrupt(project.store, session)
    project.ended(session)
    manager.close(project.store, project.open())
    assert seen == {"status", "read", "write", "resize", "interrupt", "close"}


@pytest.mark.parametrize(
    "line",
    [
        {"id": 1, "op": "write"},
        {"id": 1, "op": "resize", "cols": 0, "rows": 1},
        {"id": 1, "ok": True, "result": {"state": "running"}},
        {"id": 1, "ok": False, "error": "no"},
    ],
)
def test_the_schema_refuses(line):
    assert schemas.problem("session/host", line)
