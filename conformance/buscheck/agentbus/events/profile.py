"""The `events` profile."""

from buscheck.agentbus.events import crashes, scenarios, validate
from buscheck.agentbus.events.driver import EventsDriver
from buscheck.engine.profile import Profile, searches

ALIASES = {"events.contention": EventsDriver}
SEARCHES = searches(EventsDriver, scenarios.CHECKS.aims, (200, 1200, 30_000), checks=1)
PROFILE = Profile(scenarios.CHECKS, SEARCHES, crashes.CHECKS, validate.VALIDATOR, aliases=ALIASES)
