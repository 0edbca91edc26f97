"""`--agent-bus-mcp` talks to a server that was made with the official SDK."""

import shlex
import sys
from pathlib import Path

import pytest

from buscheck.engine.plan import Plan

pytest.importorskip("mcp.server.mcpserver")


@pytest.fixture(scope="module")
def server():
    words = [sys.executable, str(Path(__file__).with_name("sdk_server.py"))]
    with Plan({"agent-bus-mcp": shlex.join(words)}).connect() as connection:
        assert connection.hello.name == "made-with-the-sdk"
        yield connection.link


@pytest.mark.parametrize(
    ("tool", "task", "error"),
    [
        ("task_status", "pings", None),
        ("task_status", "raises", "refused"),
        ("task_status", "refuses", "TASK_NOT_FOUND"),
        ("task_stop", "has only text", None),
        ("task_resume", "has no tool", "unsupported"),
    ],
)
def test_each_way_of_answering_is_understood(server, tool, task, error):
    reply = server.tool(tool, taskId=task)
    assert (reply["ok"], reply.get("error")) == (error is None, error), reply
