"""`busref harness`: the reference behind the harness protocol."""

import json
import sys
from importlib import import_module
from typing import Any

from busref.flags import Flags
from busspec import VERSION, harness
from busspec.refusal import Refused

Json = dict[str, Any]

# Each module has a class `Verbs`, made from a `Setting` after every `open`. The request `queue.agent-add`
# calls its method `agent_add`, which returns the reply's own fields or raises `Refused`.
PROFILES = {
    "queue": "busref.agentbus.queue.verbs",
    "task": "busref.agentbus.task.verbs",
    "session": "busref.agentbus.session.verbs",
    "events": "busref.agentbus.events.verbs",
    "graph": "busref.agentbus.graph.verbs",
    "device": "busref.aotx.device.verbs",
    "drain": "busref.aotx.drain.verbs",
}

CAPABILITIES = [
    "clock",
    "release",
    "explains",
    "hold-back",
    "dispatch-wait",
    "task-error",
    "resize",
    "interrupt",
    "journal",
    "batch",
    "bus-only",
]


class Setting:
    """What the suite has told the harness since the last `open`."""

    def __init__(self, opening: Json) -> None:
        self.opening = opening
        self.clock: Json = {}

    @property
    def root(self) -> str:
        return str(self.opening["root"])


class Harness:
    def __init__(self) -> None:
        self._setting = Setting({})
        self._verbs: dict[str, object] = {}

    def handle(self, request: Json) -> Json:
        try:
            return {"ok": True, **self._perform(request)}
        except Refused as refusal:
            return {"ok": False, "error": refusal.reason, "detail": str(refusal)}
        except Exception as error:
            import traceback  # seldom needed, and a harness is started often

            detail = f"{type(error).__name__}: {error}"
            return {"ok": False, "error": harness.BROKEN, "detail": detail, "trace": traceback.format_exc()}

    def close(self) -> None:
        """Let each profile release what it holds open."""
        while self._verbs:
            _, verbs = self._verbs.popitem()
            if hasattr(verbs, "release_all"):
                verbs.release_all()

    def _perform(self, request: Json) -> Json:
        match request["op"]:
            case "hello":
                return {
                    "name": "busref",
                    "version": VERSION,
                    "profiles": list(PROFILES),
                    "capabilities": CAPABILITIES,
                }
            case "open":
                self.close()
                self._setting = Setting(request)
                return {}
            case "clock":
                self._setting.clock = request
                return {}
        profile, _, verb = request["op"].partition(".")
        if profile in PROFILES and profile not in self._verbs:
            self._verbs[profile] = import_module(PROFILES[profile]).Verbs(self._setting)
        method = None if verb[:1] == "_" else getattr(self._verbs.get(profile), verb.replace("-", "_"), None)
        if method is None:
            raise Refused(harness.UNSUPPORTED, f"there is no verb {request['op']!r}")
        reply: Json = method(request)
        return reply


def main(words: list[str]) -> int:
    Flags("harness", "Answer the conformance suite: one JSON request a line.").parse_args(words[1:])
    reference = Harness()
    try:
        for line in iter(lambda: sys.stdin.buffer.readline(harness.MAX_LINE_BYTES + 1), b""):
            if line.strip():
                print(json.dumps(_answer(reference, line)), flush=True)
    finally:
        reference.close()
    return 0


def _answer(reference: Harness, line: bytes) -> Json:
    if len(line) > harness.MAX_LINE_BYTES:
        raise Refused("too-large", f"a request is over {harness.MAX_LINE_BYTES >> 20} MiB")
    try:
        request = json.loads(line)
        return {"id": request["id"], **reference.handle(request)}
    except (ValueError, RecursionError, LookupError, TypeError) as error:
        detail = f"a request is a JSON object with an id: {error}"
        return {"id": None, "ok": False, "error": harness.BROKEN, "detail": detail}
