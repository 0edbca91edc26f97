"""Executing the shell blocks of a page under docs/, in order and in one shell.

Every command of an `sh` block has to succeed. In a `console` block each command follows `$ `, and has to
print the lines under it, where `...` stands for any text.
"""

import doctest
import os
import re
import secrets
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import ROOT

BLOCK = r"^```(sh|console)\n(.*?)^```$"
COMMAND = r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)"


def commands(page):
    """Each command with the output that it should give, or None if any will do."""
    for kind, text in re.findall(BLOCK, (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL):
        yield from [(text, None)] if kind == "sh" else re.findall(COMMAND, text, re.MULTILINE)


def run_page(page, directory):
    """Run the page in an empty directory, as a user with no settings. It has to leave no process behind."""
    steps, mark = list(commands(page)), secrets.token_hex(8)
    assert steps, f"{page} has no shell block"
    script = "".join(
        f"set {'-e' if expected is None else '+e'}\n{command}\necho {mark}\n" for command, expected in steps
    )
    (directory / "home").mkdir()
    (directory / "work").mkdir()
    try:
        shell = subprocess.run(
            ["bash", "-c", script],
            cwd=directory / "work",
            env=_environment(directory / "home") | {"TRANSCRIPT_MARK": mark},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
    finally:
        strays = _end_strays(mark)
    *outputs, rest = shell.stdout.split(f"{mark}\n")
    for (command, expected), output in zip(steps, outputs, strict=False):
        fits = expected is None or doctest.OutputChecker().check_output(expected, output, doctest.ELLIPSIS)
        assert fits, f"$ {command}\nshould print:\n{expected}but printed:\n{output}"
    assert len(outputs) == len(steps), f"this failed:\n{steps[len(outputs)][0]}\n{rest}"
    assert not strays, f"{page} left these running: {strays}"


def _environment(home):
    (home / ".gitconfig").write_text("[user]\nname = Reader\nemail = reader@example.invalid\n")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = {"HOME": str(home), "XDG_CONFIG_HOME": str(home), "COORDINATE_AGENTS_HOME": str(home)}
    return inherited | settings | {"PATH": path, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}


def _end_strays(mark):
    everyone = psutil.process_iter(["environ", "cmdline"])
    ours = [each for each in everyone if (each.info["environ"] or {}).get("TRANSCRIPT_MARK") == mark]
    _, strays = psutil.wait_procs(ours, timeout=5)
    for each in strays:
        with suppress(psutil.Error):
            each.kill()
    return [each.info["cmdline"] for each in strays]
