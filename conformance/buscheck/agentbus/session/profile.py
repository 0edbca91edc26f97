"""The `session` profile's checks."""

from buscheck.agentbus.session import crashes, scenarios, validate
from buscheck.agentbus.session.driver import SessionDriver
from buscheck.engine.profile import Profile, rules_in, searches
from busspec.agentbus import session

MACHINE = "buscheck.agentbus.session.machine:SessionMachine"
RULES = [rule for rule in rules_in(session) if not any(rule in check.rules for check in crashes.CHECKS)]
"""Those that need no crash or race."""

CHECKS = [*scenarios.CHECKS, *crashes.CHECKS, *searches(MACHINE, SessionDriver, RULES, (100, 400, 5000))]
PROFILE = Profile("session", rules_in(session), CHECKS, validate.VALIDATOR, machine=MACHINE)
