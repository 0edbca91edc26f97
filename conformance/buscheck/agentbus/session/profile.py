"""The `session` profile."""

from buscheck.agentbus.session import crashes, scenarios, validate
from buscheck.agentbus.session.driver import SessionDriver
from buscheck.engine.profile import Profile, searches

SEARCHES = searches(SessionDriver, scenarios.CHECKS.aims, (100, 400, 5000))
PROFILE = Profile(scenarios.CHECKS, SEARCHES, crashes.CHECKS, validate.VALIDATOR)
