"""The model of definitions. A step gives one to `validate` or `create`, with the rule that it is to show."""

from buscheck.agentbus import workspace
from buscheck.engine.outcome import Step
from buscheck.engine.profile import rules_in
from buscheck.engine.trial import Model, NotApplicable
from buscheck.text import shown
from busspec.agentbus.graph import definition
from busspec.agentbus.queue import registry
from busspec.refusal import Refused

RULES = {rule.id: rule for rule in rules_in(definition)}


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
            trial.check(rule, held, f"TASK_GRAPH_INVALID, as {fault}", str(reply))
        else:
            trial.check(rule, reply.ok, "acceptance", str(reply))
        if verb == "create" and reply.ok:
            self._created.add(task or "")
            return
        after = workspace.snapshot(trial.root)
        files = {path for path, _ in before.files.items() ^ after.files.items()}
        written = sorted(files | before.directories ^ after.directories)
        trial.check(definition.NO_EFFECT, not written, "nothing written", ", ".join(written[:8]))
