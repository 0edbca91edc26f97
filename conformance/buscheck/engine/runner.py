"""Running one check as a plan asks."""

import time
import traceback

from buscheck.engine.explorer import Explorer, Found, Stop
from buscheck.engine.outcome import UNDECLARED, Failure, Outcome
from buscheck.engine.plan import Plan
from buscheck.engine.profile import Check
from buscheck.errors import BadStep, NoVerdict
from buscheck.targets.connection import Connection


def run_check(
    check: Check, plan: Plan, connection: Connection, found: Found = lambda failure: None
) -> Outcome:
    def is_reported(failure: Failure) -> bool:
        return plan.reports(failure, check)

    explorer = Explorer(
        check.name, check.driver, connection, plan, lambda each: is_reported(each) and found(each)
    )
    outcome, began = explorer.outcome, time.monotonic()
    try:
        if check.profile not in connection.hello.profiles:
            # If the user asked for the profile by name, its rules are untested instead.
            outcome.skipped = None if plan.profiles else UNDECLARED
            outcome.unjudged = f"the target does not declare the profile {check.profile}"
        elif lacking := [each for each in check.driver.needs if each not in connection.hello.profiles]:
            outcome.skipped = f"the target does not declare the {lacking[0]} profile"
        elif obstacle := check.obstacle(connection) or check.driver.obstacle():
            outcome.skipped = obstacle
        else:
            check.explore(explorer)
    except Stop:
        pass
    except (NoVerdict, BadStep) as trouble:
        outcome.trouble = str(trouble)
    except Exception:
        # The target may have provoked it, but a driver that falls over is never the target's fault.
        outcome.trouble = (
            f"buscheck itself failed in {check.name}; please report this:\n{traceback.format_exc()}"
        )
    for rule in list(outcome.failures):
        outcome.set_causes(rule, list(filter(is_reported, outcome.causes(rule))))
    outcome.seconds = time.monotonic() - began
    return outcome
