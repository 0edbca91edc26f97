"""The `queue` profile."""

from buscheck.agentbus.queue import crashes, scenarios, validate
from buscheck.agentbus.queue.crashes.driver import SteppedDriver
from buscheck.agentbus.queue.driver import QueueDriver
from buscheck.agentbus.queue.scenarios import commands
from buscheck.engine.profile import Profile, searches

ALIASES = dict.fromkeys(("queue.crash", "queue.race"), SteppedDriver)
SEARCHES = searches(QueueDriver, scenarios.CHECKS.aims, (450, 4000, 60_000))
commands.add_to(scenarios.CHECKS)  # after the searches, whose machine has no command line
PROFILE = Profile(scenarios.CHECKS, SEARCHES, crashes.CHECKS, validate.VALIDATOR, aliases=ALIASES)
