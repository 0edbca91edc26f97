"""Running one check as a plan asks."""

import traceback

from buscheck.engine.explorer import Explorer, Stop
from buscheck.engine.outcome import UNDECLARED, Outcome
from buscheck.engine.plan import Plan
from buscheck.engine.profile import Check
from buscheck.errors import NoVerdict
from buscheck.targets.connection import Connection


def run_check(check: Check, plan: Plan, connection: Connection) -> Outcome:
    explorer = Explorer(check.name, check.driver, connection, plan)
    outcome = explorer.outcome
    try:
        if check.profile not in connection.hello.profiles:
            # If the user asked for the profile by name, its rules are untested instead.
            outcome.skipped = None if plan.profiles else UNDECLARED
        elif lacking := [each for each in check.driver.needs if each not in connection.hello.profiles]:
            outcome.skipped = f"the target does not declare the {lacking[0]} profile"
        elif obstacle := check.obstacle(connection):
            outcome.skipped = obstacle
        else:
            check.explore(explorer)
    except Stop:
        pass
    except NoVerdict as trouble:
        outcome.trouble = str(trouble)
    except Exception:
        # The target may have provoked it, but a driver that falls over is never the target's fault.
        outcome.trouble = (
            f"buscheck itself failed in {check.name}; please report this:\n{traceback.format_exc()}"
        )
    outcome.failures = {rule: each for rule, each in outcome.failures.items() if plan.wants_rule(rule)}
    return outcome
