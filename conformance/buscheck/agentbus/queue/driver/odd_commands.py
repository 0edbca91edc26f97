"""Runs of `send` that no harness request can stand for: odd words, another locale, or nowhere to print."""

import os
import shlex
import sys

from buscheck.agentbus.queue.driver.base import BusDriver
from buscheck.agentbus.queue.driver.command_line import CANNOT_RUN, CommandLine
from buscheck.engine.outcome import NO_COMMAND_LINE
from buscheck.engine.trial import NotApplicable
from buscheck.engine.typed_steps import performed_by
from buscheck.targets.base import Target
from buscheck.targets.connection import Connection
from buscheck.targets.process import Flooded, Process, ending
from buscheck.targets.stdio import Reference
from busspec.agentbus.queue import command_line
from busspec.agentbus.queue.command_line import ACCENTED, BODY, BODY_IN_A_FILE, DASHED, Ran, RunSend
from busspec.text import one_line, shown

SEND = ("send", "--from", "codex", "--to", "antigravity", "--type", "IMPLEMENT")
PLAIN = ("--subject", "s", "--body", BODY)
FILE = "body.txt"
FULL = "/dev/full"

# Each is run by a Python that then becomes the target.
OUTPUTS = {
    "closed output": "os.close(1)",
    "full output": f"os.dup2(os.open({FULL!r}, os.O_WRONLY), 1)",
    "broken pipe": "os.dup2(os.pipe()[1], 1)",  # the other end is closed by the exec
}
LAUNCHER = """
import os, signal, sys
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
{}
os.execvp(sys.argv[1], sys.argv[1:])
"""


def program(target: Target) -> list[str]:
    """The words that run the target's command line, if it has one."""
    if isinstance(target, Reference):
        return target.words[:-1]
    return target.words if isinstance(target, CommandLine) else []


def obstacle(connection: Connection) -> str | None:
    return None if program(connection.target) else NO_COMMAND_LINE


def run_send(driver: "CommandDriver", step: RunSend) -> None:
    if step.oddity == "full output" and not os.path.exists(FULL):
        raise NotApplicable
    file, latin = driver.trial.root / FILE, ACCENTED.encode("latin-1")
    file.write_bytes(latin if step.oddity == "latin-1 body file" else BODY_IN_A_FILE.encode())
    flags = {
        "latin-1 subject": ("--subject", os.fsdecode(latin), "--body", BODY),
        "latin-1 body": ("--subject", "s", "--body", os.fsdecode(latin)),
        "latin-1 body file": ("--subject", "s", "--body-file", str(file)),
        "c locale": ("--subject", accented := os.fsdecode(ACCENTED.encode()), "--body", accented),
        "two bodies": (*PLAIN, "--body-file", str(file)),
        "misspelt flag": (*PLAIN, "--dedup-key", "k"),
        "dashes": ("--subject", DASHED, "--body", BODY),
    }.get(step.oddity, PLAIN)
    ran = driver.run(step, flags)
    if step.oddity == "dashes" and not ran.published:
        driver.trial.say("and then")
        ran = driver.run(step, (f"--subject={DASHED}", "--body", BODY))
    published = (
        " and ".join(shown(each[max(each.find(b"subject:"), 0) :]) for each in ran.published) or "nothing"
    )
    told = f"it {ending(ran.status)}, said {shown(ran.complaint.strip())} and published {published}"
    driver.trial.judge(command_line.run_send(step, ran), observed=told)


class CommandDriver(BusDriver):
    name = "queue.command"
    steps = performed_by(run_send)

    def start(self) -> None:
        super().start()
        self.plant_bus()
        self.observe()

    def run(self, step: RunSend, flags: tuple[str, ...]) -> Ran:
        connection, before = self.trial.connection, self.state
        spelt = os.fsencode(shlex.join(flags)).decode(errors="backslashreplace")
        self.trial.say(f"run send {one_line(spelt)} ({step.oddity})")
        words = [*program(connection.target), *SEND, *flags, "--root", str(self.repository)]
        if step.oddity in OUTPUTS:
            words = [sys.executable, "-I", "-S", "-c", LAUNCHER.format(OUTPUTS[step.oddity]), *words]
        locale = {"LC_ALL": "C" if step.oddity == "c locale" else "C.UTF-8"}
        process = Process(words, connection.target.environment() | locale)
        try:
            status = process.finish(connection.timeout)
        except (TimeoutError, Flooded):
            raise connection.link.trouble(f"did not end a `send` ({step.oddity})") from None
        finally:
            process.kill()
        if status in CANNOT_RUN:
            raise connection.link.trouble(f"{ending(status)}, as a wrapper does that cannot run its program")
        self.observe()
        published = (
            each.data for number, each in self.state.messages.items() if number not in before.messages
        )
        return Ran(status, process.log.decode(errors="replace"), tuple(published))
