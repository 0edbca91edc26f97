"""`--agent-bus-mcp`: a harness made of an MCP server that has coordinate-agents' tools, on standard streams."""

import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from buscheck import signals
from buscheck.targets import crashes
from buscheck.targets.base import Link, Target, command_words
from buscheck.targets.process import Flooded, Process, ending
from buscheck.targets.replies import Json, parse_json
from busspec import VERSION, harness

# Each module has `perform(server, request)`, which answers its profile's verbs with `Server.tool`.
PROFILES = {
    "task": "buscheck.agentbus.task.driver.tools",
    "session": "buscheck.agentbus.session.driver.tools",
}

MCP_VERSION = "2025-06-18"
RPC_ERRORS = {-32601: harness.UNSUPPORTED, -32602: harness.REFUSED}
NO_SUCH_TOOL = r"Unknown tool|Tool \S+ not found"
"""As the official SDKs word it."""


class Server(Link):
    def __init__(self, words: Sequence[str], environment: Mapping[str, str]) -> None:
        super().__init__()
        self.root = ""
        self._words, self._environment = words, environment
        self._process: Process | None = None
        self._empty_home = tempfile.TemporaryDirectory(prefix="buscheck-home-")
        self._timeout = 0.0
        self._calls = 0

    def exchange(self, request: Json, timeout: float) -> Json:
        self._timeout = timeout
        return {**self._perform(request), "id": request["id"]}

    def _perform(self, request: Json) -> Json:
        profile = request["op"].partition(".")[0]
        if request["op"] == "hello":
            about = self._start(self._empty_home.name)
            named = {key: str(about.get(key, "unknown")) for key in ("name", "version")}
            return {"ok": True, **named, "profiles": list(PROFILES)}
        if request["op"] == "open":
            self.root = request["root"]
            self._start(request.get("home", self._empty_home.name))
            return {"ok": True}
        if profile not in PROFILES:
            return {"ok": False, "error": harness.UNSUPPORTED}
        reply: Json = import_module(PROFILES[profile]).perform(self, request)
        return reply

    def tool(self, name: str, **arguments: object) -> Json:
        """Call `coordinate_agents_NAME` on the open directory, leaving out arguments that are None.

        A result is the envelope as it stands. A refusal has the envelope's code as its `error`.
        """
        given = {"root": self.root} | {key: value for key, value in arguments.items() if value is not None}
        answer = self._rpc("tools/call", {"name": f"coordinate_agents_{name}", "arguments": given})
        match answer:
            case {"error": {"code": int(code)} as error}:
                is_lacking = re.search(NO_SUCH_TOOL, str(error.get("message")))
                reason = harness.UNSUPPORTED if is_lacking else RPC_ERRORS.get(code, harness.BROKEN)
                return {"ok": False, "error": reason, "detail": str(error.get("message"))}
            case {"result": dict(result)} if reply := _reply_in(result):
                return reply
        raise self.trouble(f"answered the tool {name} with neither an envelope nor `isError`")

    def _start(self, home: str) -> Json:
        """A new process forgets everything, and never reads or writes the user's own settings."""
        self._stop()
        self._process = Process(
            self._words, {**self._environment, "HOME": home, "COORDINATE_AGENTS_HOME": home}
        )
        client = {"name": "buscheck", "version": VERSION}
        match self._rpc(
            "initialize", {"protocolVersion": MCP_VERSION, "capabilities": {}, "clientInfo": client}
        ):
            case {"result": {"serverInfo": dict(about)}}:
                self._send({"method": "notifications/initialized"})
                return about
        raise self.trouble("did not answer MCP's `initialize` with its `serverInfo`")

    def _send(self, message: Json) -> Process:
        assert self._process is not None
        self._process.send(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        return self._process

    def _rpc(self, method: str, params: Json) -> Json:
        self._calls += 1
        process = self._send({"id": self._calls, "method": method, "params": params})
        for _ in range(1000):  # a server may send notifications first
            try:
                line = process.read_line(self._timeout)
                if line is None:
                    raise self.trouble(f"{ending(process.close(0.5))} before it replied", died=True)
                self.last_output = line.decode(errors="replace")
                message = parse_json(line)
            except TimeoutError:
                raise self.trouble(f"gave no reply in {self._timeout:g} s") from None
            except (ValueError, Flooded):
                raise self.trouble(
                    "wrote something that is not a line of JSON; logs belong on stderr"
                ) from None
            match message:
                case {"method": "ping", "id": asked}:
                    self._send({"id": asked, "result": {}})
                case {"method": _, "id": asked}:
                    self._send({"id": asked, "error": {"code": -32601, "message": "Method not found"}})
                case dict() if "method" not in message and message.get("id") in (self._calls, None):
                    return message
        raise self.trouble("sent a thousand messages and no reply")

    def _stop(self) -> None:
        if self._process:
            self._process.kill()

    def log(self) -> str:
        return self._process.log.decode(errors="replace") if self._process else ""

    def close(self) -> None:
        with signals.held():
            self._stop()
            self._empty_home.cleanup()


def _reply_in(result: Json) -> Json | None:
    """The envelope is in `structuredContent`, or else is the text. An error may have only words."""
    content = result.get("content")
    blocks = [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []
    text = "\n".join(str(each.get("text", "")) for each in blocks)
    envelope: Any = result.get("structuredContent")
    with suppress(ValueError):
        envelope = parse_json(text) if envelope is None else envelope
    match envelope:
        case {"ok": True} if not result.get("isError"):
            return dict(envelope)
        case {"ok": False, "error": {"code": str(reason)} as error}:
            return {"ok": False, "error": reason, "detail": str(error.get("message"))}
    if not result.get("isError"):
        return None
    if re.search(NO_SUCH_TOOL, text):
        return {"ok": False, "error": harness.UNSUPPORTED}
    reason = harness.BROKEN if crashes.tells_of_a_crash(text) else harness.REFUSED
    return {"ok": False, "error": reason, "detail": text}


class Mcp(Target):
    def __init__(self, value: str, options: Mapping[str, str]) -> None:
        super().__init__(value, options)
        self.words = command_words(value)

    def connect(self, prefix: Sequence[str] = ()) -> Link:
        return Server([*prefix, *self.words], self.environment())
