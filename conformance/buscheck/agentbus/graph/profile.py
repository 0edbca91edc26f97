"""The `graph` profile."""

from buscheck.agentbus.graph import crashes, scenarios, validate
from buscheck.agentbus.graph.driver import GraphDriver
from buscheck.engine.profile import Profile, searches

ALIASES = dict.fromkeys(("graph.definition", "graph.damage"), GraphDriver)
SEARCHES = searches(GraphDriver, scenarios.CHECKS.aims, (150, 600, 9000))
PROFILE = Profile(scenarios.CHECKS, SEARCHES, crashes.CHECKS, validate.VALIDATOR, aliases=ALIASES)
