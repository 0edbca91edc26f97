"""A graph's record is damaged between two operations."""

from collections.abc import Callable

from buscheck import schemas
from buscheck.agentbus import workspace
from buscheck.agentbus.graph.model import defined
from buscheck.agentbus.graph.worker import GRAPH
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, Model, NotApplicable
from busspec.agentbus import records
from busspec.agentbus.graph import record
from busspec.agentbus.queue import layout
from busspec.agentbus.records import Record


def _with_bad_dependencies(graph: Record) -> bytes:
    return records.pretty(graph | {"subtasks": [each | {"dependsOn": 7} for each in graph["subtasks"]]})


DAMAGE: dict[str, Callable[[Record], bytes]] = {
    "cut in half": lambda graph: records.pretty(graph)[: len(records.pretty(graph)) // 2],
    "with a word for its bound": lambda graph: records.pretty(graph | {"maxConcurrency": "many"}),
    "with a number for a subtask's dependencies": _with_bad_dependencies,
}
"""A target that echoes one of these still gives a reply that fits the harness protocol."""

STEPS: list[Step] = [
    {"op": "damage", "how": how, "then": verb} for how in DAMAGE for verb in ("status", "stop")
]


class DamageModel(Model):
    name = "graph.damage"
    resynchronises = True

    def start(self) -> None:
        root = workspace.new_repository(self.trial.root)
        self._file = root / layout.BUS / record.path(GRAPH)
        self.trial.open(root=str(root))
        self._sound: Record | None = None

    def apply(self, step: Step) -> None:
        if step["op"] != "damage" or step["how"] not in DAMAGE or step["then"] not in ("status", "stop"):
            raise NotApplicable
        trial, damaged = self.trial, DAMAGE[step["how"]](self._created())
        trial.say(f"save the graph's record {step['how']}; {step['then']}")
        self._file.write_bytes(damaged)
        reply = trial.call(f"graph.{step['then']}", {"task": GRAPH}, blame=record.DAMAGED)
        trial.check(record.DAMAGED, not reply.ok, "a refusal", reply.__str__)
        kept = self._file.is_file() and self._file.read_bytes() == damaged
        trial.check(record.DAMAGED, kept, "the record as it was", "it changed")

    def _created(self) -> Record:
        if self._sound is None:
            self.trial.say("create a graph;")
            self.trial.call("graph.create", {"graph": defined({"a": []}, 1, "antigravity")})
            self._sound = records.read(self._file.read_bytes()) if self._file.is_file() else None
        if not self._sound or schemas.problem("graph/record", self._sound):
            self.trial.skip("the target keeps no Task Graph v1 record", record.DAMAGED)
            raise Derailed
        return self._sound
