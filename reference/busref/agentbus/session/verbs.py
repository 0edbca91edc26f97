"""The Sessions' harness verbs."""

from busref.agentbus.queue.verbs import open_bus
from busref.agentbus.session import executables, manager
from busref.harness import Json, Setting


def _optional(request: Json, *names: str) -> Json:
    return {name: request[name] for name in names if name in request}


class Verbs:
    def __init__(self, setting: Setting) -> None:
        self._bus = open_bus(setting)
        self._store = self._bus.store
        self._home = setting.opening.get("home")

    def open(self, request: Json) -> Json:
        executable = executables.resolve(self._store.root, self._bus.init(), request["agent"], self._home)
        return manager.open_session(self._store, executable, **_optional(request, "prompt"))._asdict()

    def status(self, request: Json) -> Json:
        return {"session": manager.status(self._store, request["session"])}

    def inspect(self, request: Json) -> Json:
        return manager.inspect(
            self._store, request["session"], **_optional(request, "max_lines", "max_bytes")
        )

    def read(self, request: Json) -> Json:
        limits = _optional(request, "cursor", "max_lines", "max_bytes")
        return manager.read(self._store, request["session"], **limits)

    def write(self, request: Json) -> Json:
        submit = _optional(request, "submit")
        return {"session": manager.write(self._store, request["session"], request["input"], **submit)}

    def resize(self, request: Json) -> Json:
        return {"session": manager.resize(self._store, request["session"], request["cols"], request["rows"])}

    def interrupt(self, request: Json) -> Json:
        return {"session": manager.interrupt(self._store, request["session"])}

    def close(self, request: Json) -> Json:
        manner = _optional(request, "graceful", "timeout_ms")
        return {"session": manager.close(self._store, request["session"], **manner)}
