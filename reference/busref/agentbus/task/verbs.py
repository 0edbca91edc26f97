"""The harness verbs of the `task` profile."""

from busref.agentbus.queue.verbs import open_bus
from busref.agentbus.task.tasks import Tasks
from busref.harness import Json, Setting


def _optional(request: Json, *names: str) -> Json:
    return {name: request[name] for name in names if name in request}


class Verbs:
    def __init__(self, setting: Setting) -> None:
        self._bus = open_bus(setting)
        self._tasks = Tasks(setting.root, self._bus.store.now, setting.opening.get("home"))

    def create(self, request: Json) -> Json:
        optional = _optional(request, "spec", "planner", "implementer", "reviewer")
        return self._tasks.create(request["title"], task_id=request.get("task"), **optional)

    def dispatch(self, request: Json) -> Json:
        return self._tasks.dispatch(request["task"], **_optional(request, "spec", "wait_ms"))

    def status(self, request: Json) -> Json:
        return self._tasks.status(request["task"])

    def review(self, request: Json) -> Json:
        return self._tasks.review(request["task"], request["decision"], **_optional(request, "feedback"))

    def stop(self, request: Json) -> Json:
        return self._tasks.stop(request["task"], **_optional(request, "reason"))

    def resume(self, request: Json) -> Json:
        return self._tasks.resume(request["task"])

    def error(self, request: Json) -> Json:
        return self._tasks.error(request["task"], **_optional(request, "reason"))

    def recover_inspect(self, request: Json) -> Json:
        return self._tasks.recover_inspect(request["task"])

    def recover(self, request: Json) -> Json:
        return {"recovered": self._bus.recover(force=request["force"])}

    def release_approve(self, request: Json) -> Json:
        return self._tasks.approve_release(request["task"], request["confirm"])

    def release_check(self, request: Json) -> Json:
        return self._tasks.check_release(request["task"], **_optional(request, "commit"))
