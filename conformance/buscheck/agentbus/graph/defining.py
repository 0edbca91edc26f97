"""The model of definitions. A step gives one to `validate` or `create`, with the rule that it is to show."""

import re
from itertools import pairwise

from buscheck.agentbus import workspace
from buscheck.engine.outcome import Step
from buscheck.engine.profile import rules_in
from buscheck.engine.trial import Model, NotApplicable
from busspec.agentbus.graph import definition
from busspec.agentbus.queue import registry
from busspec.agentbus.records import Record
from busspec.refusal import Refused
from busspec.text import shown

RULES = {rule.id: rule for rule in rules_in(definition)}

CYCLE = "the dependencies form a cycle"
SMALL = 12
"""A longer cycle may be cut short, even in the middle of an id."""


class DefinitionModel(Model):
    """The repository starts with no bus, so the default registry counts."""

    name = "graph.definition"
    resynchronises = True

    def start(self) -> None:
        self._created: set[str] = set()
        self.trial.open(root=str(workspace.new_repository(self.trial.root)))

    def apply(self, step: Step) -> None:
        trial, verb, given = self.trial, step["op"], step["graph"]
        try:
            task = definition.validate(given, registry.agent_ids(registry.DEFAULT))["parentTask"]["id"]
            rule, fault = definition.ACCEPTED, None
        except Refused as refusal:
            task, rule, fault = None, RULES.get(step["rule"], definition.SHAPE), str(refusal)
        if verb not in ("validate", "create") or (verb == "create" and task in self._created):
            raise NotApplicable
        trial.say(f"{verb} {shown(given, 600)}")
        before = workspace.snapshot(trial.root)
        reply = trial.call(f"graph.{verb}", {"graph": given})
        if fault:
            held = reply.refused_with("TASK_GRAPH_INVALID")
            if trial.check(rule, held, f"TASK_GRAPH_INVALID, as {fault}", str(reply)) and fault.startswith(
                CYCLE
            ):
                self._judge_cycle(given["subtasks"], str(reply.get("detail")))
        else:
            trial.check(rule, reply.ok, "acceptance", str(reply))
        if verb == "create" and reply.ok:
            self._created.add(task or "")
            return
        after = workspace.snapshot(trial.root)
        files = {path for path, _ in before.files.items() ^ after.files.items()}
        written = sorted(files | before.directories ^ after.directories)
        trial.check(definition.NO_EFFECT, not written, "nothing written", ", ".join(written[:8]))

    def _judge_cycle(self, subtasks: list[Record], said: str) -> None:
        """The wording is free. Only a path of ids that comes round is judged, and it may run either way."""
        found = re.search(r"[\w-]+( -> [\w-]+)+", said)
        path = found[0].split(" -> ") if found else [""]
        if path[-1] not in path[:-1] or not {each["id"] for each in subtasks}.issuperset(path):
            self.trial.skip("the target's refusals show no cycle", definition.CYCLE_SHOWN)
        elif len(subtasks) <= SMALL:
            edges = {(each["id"], needed) for each in subtasks for needed in each.get("dependsOn", [])}
            real = any(edges.issuperset(pairwise(way)) for way in (path, path[::-1]))
            self.trial.check(definition.CYCLE_SHOWN, real, "a cycle of its dependencies", " -> ".join(path))
