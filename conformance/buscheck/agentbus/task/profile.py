"""The `task` profile."""

from buscheck.agentbus.task import crashes, scenarios, validate
from buscheck.agentbus.task.driver import TaskDriver
from buscheck.engine.profile import Profile, searches

SEARCHES = searches(TaskDriver, scenarios.CHECKS.aims, (260, 600, 7200))
PROFILE = Profile(scenarios.CHECKS, SEARCHES, crashes.CHECKS, validate.VALIDATOR)
