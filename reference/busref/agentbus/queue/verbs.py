"""The queue's harness verbs."""

from busref.agentbus.queue.bus import Bus
from busref.agentbus.store import system_clock
from busref.harness import Json, Setting


def open_bus(setting: Setting) -> Bus:
    return Bus(setting.root, lambda: system_clock() + int(setting.clock.get("offset_ms", 0)))


def _optional(request: Json, *names: str) -> Json:
    return {name: request[name] for name in names if name in request}


class Verbs:
    def __init__(self, setting: Setting) -> None:
        self._bus = open_bus(setting)

    def init(self, request: Json) -> Json:
        self._bus.init()
        return {}

    def send(self, request: Json) -> Json:
        required = (request[name] for name in ("from", "to", "type", "subject", "body"))
        return {"path": self._bus.send(*required, **_optional(request, "dedupe_key", "related_commit"))}

    def wait(self, request: Json) -> Json:
        timing = _optional(request, "timeout_seconds", "poll_seconds", "lease_seconds")
        return {"path": self._bus.wait(request["agent"], **timing)}

    def complete(self, request: Json) -> Json:
        return {"path": self._bus.complete(request["path"])}

    def recover(self, request: Json) -> Json:
        return {"recovered": self._bus.recover(**_optional(request, "agent", "stale_after_seconds"))}

    def state(self, request: Json) -> Json:
        optional = _optional(request, "details", "related_commit")
        return {"path": self._bus.set_state(request["agent"], request["state"], **optional)}

    def status(self, request: Json) -> Json:
        return self._bus.status()

    def agent_add(self, request: Json) -> Json:
        self._bus.add_agent(request["agent"], request["adapter"], **_optional(request, "command", "args"))
        return {}

    def clean(self, request: Json) -> Json:
        self._bus.clean(request["confirm"])
        return {}
