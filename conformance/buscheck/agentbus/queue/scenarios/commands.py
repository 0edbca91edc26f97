"""The check that needs a command line."""

from typing import get_args

from buscheck.agentbus.queue.driver import odd_commands
from buscheck.engine.profile import Check, Scenarios
from buscheck.engine.typed_steps import script
from busspec.agentbus.queue.command_line import Oddity, RunSend


def add_to(checks: Scenarios) -> None:
    trials = [script(RunSend(oddity)) for oddity in get_args(Oddity)]
    checks.append(
        Check(
            "queue.model.command-line",
            odd_commands.CommandDriver,
            checks.matching("command.*"),
            lambda explorer: [explorer.play(each) for each in trials],
            odd_commands.obstacle,
        )
    )
