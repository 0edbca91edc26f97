"""`busref` against recorded runs of coordinate-agents: the same exit codes, output and files."""

import json
import os
import re
import time

import pytest

import busvectors
from buscheck.agentbus.queue.driver.command_line import reason_in
from tests.support import command

CASES = {case["id"]: case for case in busvectors.load("queue/commands")["cases"]}

VARYING = {
    r"\d{4}-\d\d-\d\dT[\d:.]+Z": "TIME",
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b": "UUID",
    r'"?\b[0-9a-f]{32}\b"?': "ID",  # quoted, if by chance it looks like a number
    r"\b\d{17}-": "STAMP-",
    r"-[0-9a-f]{12}\b": "-ID",
    r"-r?[0-9a-f]{8}\.": "-NONCE.",
    r'"(pid|process_id)": \d+': "PID",
    r'"(host|machine_name)": "[^"]*"': "HOST",
}


def steady(text, root):
    text = text.replace(str(root), "$ROOT")
    for pattern, name in VARYING.items():
        text = re.sub(pattern, name, text)
    return text


def differences(case, root):
    """Play a recording, and list where the reference differs."""
    names = {}  # each recorded file name, with the reference's name for the same file

    def ours(text):
        return re.sub(r"\d{17}-[\w-]+", lambda name: names.get(name[0], name[0]), text).replace(
            "$ROOT", str(root)
        )

    for step in case["steps"]:
        if "write" in step:
            (root / ours(step["write"])).write_bytes(step["text"].encode())
        elif "remove" in step:
            (root / ours(step["remove"])).unlink()
        elif "sleep_seconds" in step:
            time.sleep(step["sleep_seconds"])
        else:
            done = command("busref", *map(ours, step["args"]), cwd=root)
            error = reason_in(done.stderr) if done.returncode == 1 else None
            printed = steady(done.stdout, root) if "stdout" in step else ""
            if (done.returncode, error, printed) != (
                step["exit"],
                step.get("error"),
                steady(step.get("stdout", ""), root),
            ):
                yield step["args"][0], step["exit"], done.returncode
            names |= dict(
                zip(
                    *(re.findall(r"\d{17}-[\w-]+", each) for each in (step.get("stdout", ""), done.stdout)),
                    strict=False,
                )
            )
    files = [
        path for path in (root / ".agent-bus").rglob("*") if path.is_file() and path.parent.name != "events"
    ]
    stored = {
        (steady(os.path.relpath(path, root), root), steady(path.read_bytes().decode(), root))
        for path in files
    }
    recorded = {
        (steady(p, root), steady(text, root))
        for p, text in case["files"].items()
        if p.startswith(".agent-bus/")
    }
    yield from sorted({path for path, _ in stored ^ recorded})


# Where the reference differs on purpose.
KNOWN = {
    # An agent that is added without a command is stored with none.
    "agents": [("agent-add", 0, 0), ("agent-list", 0, 0), ".agent-bus/config.json"],
    # A value may start with two dashes.
    "errors": [("send", 1, 0), ".agent-bus/inbox/antigravity/new/STAMP-X-ID.md"],
    # An unknown flag is refused, and a backslash in a subject is escaped.
    "odd-input": [("send", 0, 1), ".agent-bus/inbox/antigravity/new/STAMP-ANSWER-ID.md"],
}


@pytest.mark.parametrize("name", CASES)
def test_the_reference_matches_the_recording(git_repository, name):
    # The reference delivers a message that starts with a byte order mark, so that one's header is spoilt.
    case = json.loads(json.dumps(CASES[name]).replace("\\ufeff---", "\\ufeff==="))
    assert list(differences(case, git_repository)) == KNOWN.get(name, [])
