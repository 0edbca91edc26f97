"""The `graph` profile."""

from buscheck.agentbus.graph import crashes, scenarios, validate
from buscheck.agentbus.graph.driver import GraphDriver
from buscheck.engine.profile import Profile, rules_in, searches
from busspec.agentbus import graph

MACHINE = "buscheck.agentbus.graph.machine:GraphMachine"

SEQUENTIAL = [rule for rule in rules_in(graph) if not any(rule in check.rules for check in crashes.CHECKS)]

PROFILE = Profile(
    "graph",
    rules_in(graph),
    [*crashes.CHECKS, *scenarios.CHECKS, *searches(MACHINE, GraphDriver, SEQUENTIAL, (150, 600, 9000))],
    validate.VALIDATOR,
    machine=MACHINE,
    aliases=dict.fromkeys(("graph.definition", "graph.damage"), GraphDriver),
)
