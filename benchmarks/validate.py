"""The speed and memory of `buscheck validate` on event journals: a sound one, and ones that are wrong on every line.

    python benchmarks/validate.py [--lines 100000 1000000] [--only sound]

Times are CPU seconds, less those of a journal of one line. Exits 1 if a journal gets the wrong verdict.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from busref.agentbus import Bus
from busspec.agentbus.events.layout import JOURNAL

STAGES = ("SENT", "PROCESSING", "PROCESSED")
STATUSES = ("CREATED", "IMPLEMENTING", "WAITING_IMPLEMENTER", "REVIEWING", "APPROVED")


def event(n, kind, data, **ids):
    head = {"schemaVersion": 1, "eventId": f"evt_{n:036x}", "sequence": n + 1}
    return {**head, "timestamp": "2026-12-25T17:22:33.323Z", "type": kind, **ids, "data": data}


def sound(n):
    """Lives of eight events: a Task's, with one message."""
    life, step = divmod(n, 8)
    task = f"task-{life}-login"
    if step == 0:
        data = {"title": f"Add form {life}", "status": "CREATED", "round": 1}
        return event(n, "TASK_CREATED", data, taskId=task, agentId="codex", role="planner")
    if step < 5:
        change = {"from": STATUSES[step - 1], "to": STATUSES[step], "round": 1}
        return event(n, "TASK_STATUS_CHANGED", change, taskId=task)
    data = {"from": "codex", "to": "antigravity", "type": "IMPLEMENT"}
    return event(
        n, f"BUS_MESSAGE_{STAGES[step - 5]}", data, taskId=task, agentId="codex", messageId=f"{life:064x}"
    )


def all_wrong(n):
    """It misfits, repeats an id and a sequence, holds a credential, and tells of an illegal move of a lost Task."""
    data = {"from": "CREATED", "to": "APPROVED", "round": 1, "reason": f"retry {n}: token=abc{n}"}
    return event(n // 2, "TASK_STATUS_CHANGED", data, taskId=f"task-{n}x", other=n) | {"sequence": 1}


def subtask(n):
    """Of the size of a real one."""
    where = f"/home/user/project/.agent-bus/worktrees/task-{n // 8}/part"
    data = {"from": "READY", "to": "RUNNING", "round": 1, "reason": "dispatched", "parentState": "RUNNING"}
    data |= {
        "baseCommit": f"{n:040x}",
        "worktreePath": where,
        "branch": f"coordinate-agents/task-{n // 8}/part",
    }
    data |= {"sessionId": f"session_{n:032x}", "evidence": [], "lastError": None}
    return event(
        n, "TASK_GRAPH_SUBTASK_STATE_CHANGED", data, taskId=f"task-{n // 8}", subtaskId=f"part-{n % 8}"
    )


def line(value):
    return json.dumps(value, separators=(",", ":"))


# Each has its line, whether it is validated in a bus, and the exit status that is due.
JOURNALS = {
    "sound": (lambda n: line(sound(n)), False, 0),
    "subtasks": (lambda n: line(subtask(n)), False, 0),
    "torn": (lambda n: line(sound(n))[: -1 if n else None], False, 0),
    "misfits": (lambda n: line(sound(n) | {"other": n}), False, 1),
    "unreadable": (lambda n: line(sound(n) | {"timestamp": n}), False, 1),
    "repeated": (lambda n: line(sound(n) | {"eventId": f"evt_{n // 2:036x}", "sequence": 1}), False, 1),
    "credentials": (lambda n: line(event(n, "NOTE", {"log": f"retry {n}: token=abc{n}"})), False, 0),
    "illegal-moves": (
        lambda n: line(
            event(n, "TASK_STATUS_CHANGED", {"from": "CREATED", "to": "APPROVED"}, taskId=f"task-{n}x")
        ),
        False,
        1,
    ),
    "lost-messages": (lambda n: line(event(n, "BUS_MESSAGE_SENT", {}, messageId=f"{n:064x}")), True, 1),
    "all-wrong": (lambda n: line(all_wrong(n)), True, 1),
}


def measure(root, name, count):
    """The exit status, the CPU seconds and the peak MiB."""
    make, in_bus, _ = JOURNALS[name]
    path = root / ".agent-bus" / JOURNAL
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as file:
        file.writelines(f"{make(n)}\n" for n in range(count))
    words = [sys.executable, "-m", "buscheck", "validate", root if in_bus else path]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    peak = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, peak


def main():
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("--lines", type=int, nargs="+", default=[100_000, 1_000_000])
    flags.add_argument("--only", nargs="+", choices=JOURNALS, default=JOURNALS)
    given = flags.parse_args()
    with tempfile.TemporaryDirectory(prefix="busspec-validate-") as directory:
        subprocess.run(["git", "init", "--quiet", directory], check=True)
        Bus(directory).init()
        start_up = min(measure(Path(directory), "sound", 1)[1] for _ in range(2))
        print(f"start-up: {start_up:.2f} s")
        for name in given.only:
            for count in given.lines:
                status, seconds, peak = measure(Path(directory), name, count)
                if status != JOURNALS[name][2]:
                    sys.exit(f"{name}: validate exited with {status}")
                seconds = max(seconds - start_up, 0.001)
                print(
                    f"{name:>14}: {count:>9,} lines in {seconds:5.1f} s, {count / seconds:>7,.0f} a second, {peak} MiB"
                )


if __name__ == "__main__":
    main()
