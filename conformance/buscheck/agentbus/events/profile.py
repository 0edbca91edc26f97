"""The `events` profile."""

from dataclasses import replace

from buscheck.agentbus.events import crashes, scenarios, validate
from buscheck.agentbus.events.driver import EventsDriver
from buscheck.engine.profile import Profile, rules_in, searches
from buscheck.targets.connection import Connection
from busspec.agentbus import events

MACHINE = "buscheck.agentbus.events.machine:EventsMachine"
RULES = [rule for check in scenarios.CHECKS for rule in check.rules]
"""Those that need no crash and no race."""


def _without_queue(connection: Connection) -> str | None:
    return None if "queue" in connection.hello.profiles else "the target does not declare the queue profile"


_SEQUENTIAL = [*scenarios.CHECKS, *searches(MACHINE, EventsDriver, RULES, (180, 1200, 30_000), checks=1)]

PROFILE = Profile(
    "events",
    rules_in(events),
    [*crashes.CHECKS, *(replace(check, obstacle=_without_queue) for check in _SEQUENTIAL)],
    validate.VALIDATOR,
    machine=MACHINE,
    aliases={"events.contention": EventsDriver},
)
