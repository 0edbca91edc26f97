"""The harness verbs of the `graph` profile. Each answers with the record as `graph`."""

from busref.agentbus.graph.graphs import Graphs
from busref.agentbus.queue.verbs import open_bus
from busref.harness import Json, Setting


class Verbs:
    def __init__(self, setting: Setting) -> None:
        self._graphs = Graphs(setting.root, open_bus(setting).store.now)

    def validate(self, request: Json) -> Json:
        return self._graphs.validate(request["graph"])

    def create(self, request: Json) -> Json:
        return self._graphs.create(request["graph"])

    def status(self, request: Json) -> Json:
        return self._graphs.status(request["task"])

    def plan(self, request: Json) -> Json:
        return self._graphs.plan(request["task"])

    def dispatch(self, request: Json) -> Json:
        return self._graphs.dispatch(request["task"], request["subtask"], wait_ms=request["wait_ms"])

    def run(self, request: Json) -> Json:
        return self._graphs.run(request["task"], wait_ms=request["wait_ms"])

    def recover(self, request: Json) -> Json:
        return self._graphs.recover(request["task"], request.get("subtask"))

    def resume(self, request: Json) -> Json:
        return self._graphs.resume(request["task"], request.get("subtask"))

    def stop(self, request: Json) -> Json:
        return self._graphs.stop(request["task"], request.get("subtask"))

    def cleanup(self, request: Json) -> Json:
        return self._graphs.cleanup(request["task"], request.get("subtask"))

    def integrate(self, request: Json) -> Json:
        return self._graphs.integrate(request["task"])

    def review(self, request: Json) -> Json:
        return self._graphs.review(request["task"], request["decision"], feedback=request.get("feedback", ""))
