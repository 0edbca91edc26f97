"""The `queue` profile's checks."""

from buscheck.agentbus.queue import crashes, scenarios, validate
from buscheck.agentbus.queue.crashes.driver import SteppedDriver
from buscheck.agentbus.queue.driver import QueueDriver
from buscheck.engine.profile import Profile, rules_in, searches
from busspec.agentbus import queue

MACHINE = "buscheck.agentbus.queue.machine:QueueMachine"
SEQUENTIAL_RULES = list(dict.fromkeys(rule for check in scenarios.CHECKS for rule in check.rules))

PROFILE = Profile(
    "queue",
    rules_in(queue),
    [
        *scenarios.CHECKS,
        *crashes.CHECKS,
        *searches(MACHINE, QueueDriver, SEQUENTIAL_RULES, (450, 4000, 60_000)),
    ],
    validate.VALIDATOR,
    machine=MACHINE,
    aliases={"queue.crash": SteppedDriver, "queue.race": SteppedDriver},
)
