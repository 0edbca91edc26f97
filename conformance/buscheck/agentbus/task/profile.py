"""The `task` profile: its rules and its checks."""

from buscheck.agentbus.task import crashes, scenarios, validate
from buscheck.agentbus.task.driver import TaskDriver
from buscheck.engine.profile import Profile, rules_in, searches
from busspec.agentbus import task

MACHINE = "buscheck.agentbus.task.machine:TaskMachine"
RULES = [rule for rule in rules_in(task) if not any(rule in each.rules for each in crashes.CHECKS)]
"""Those that need no crash and no race."""

CHECKS = [*scenarios.CHECKS, *searches(MACHINE, TaskDriver, RULES, (260, 600, 7200)), *crashes.CHECKS]
PROFILE = Profile("task", rules_in(task), CHECKS, validate.VALIDATOR, machine=MACHINE)
