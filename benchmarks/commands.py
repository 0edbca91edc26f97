"""Every `busref` command, on a bus of a usual size and on one where everything is ten times as much.

    python -m benchmarks.commands [--cpu] [--only queue|task|session|graph|other]

Each figure is the least of three whole processes. Start-up would hide a cost that is still small, so a bus of a
tenth of the size is timed too. *Growth* is what the step to ten times adds, over what the step to the usual size
added: 10 for a cost in proportion, and 100 for its square. The exit status is 1 if a growth is over 25.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from benchmarks import drain
from benchmarks.queue_commands import children_cpu
from busref.agentbus import Bus, Tasks
from busref.agentbus.events import journal
from busref.agentbus.session import executables, files, manager
from busspec.agentbus import instants, records
from busspec.agentbus.events.layout import JOURNAL
from busspec.agentbus.queue import layout, message, sending, states
from busspec.agentbus.session import record as session_record
from busspec.agentbus.task import record as task_record

USUAL = {
    "processed messages": 1000,
    "waiting messages": 100,
    "stale claims": 10,
    "states": 300,
    "events": 3000,
    "agents": 5,
    "commits": 100,
    "ended Tasks": 50,
    "ended Sessions": 20,
    "subtasks": 5,
    "KiB in a text": 10,
    "aotx records": 5000,
    "harness requests": 1000,
}
SCALES = (0.1, 1, 10)
ROUNDS = range(3)
MAX_GROWTH = 25
NOISE = 0.15
"""A step that adds less than this share of a command's time cannot be told from none."""

BUSREF = str(Path(sys.executable).with_name("busref"))
LONG_AGO = 1_700_000_000_000
SEND = "--from codex --to antigravity --type QUESTION --subject s"

# An agent that commits and reports for each subtask, and ignores any other order.
CODER = f"""#!/bin/sh
trap 'exit 0' INT
while read -r line; do
    case $line in
    'Parent Task ID: '*) parent=$line ;;
    'Subtask ID: '*) name=${{line#Subtask ID: }} ;;
    *IMPLEMENTATION_DONE*)
        [ "$name" ] && echo work > "$name" && git add "$name" && git commit -qm "$name" &&
        '{BUSREF}' send --from coder --to codex --type IMPLEMENTATION_DONE --subject Done \\
            --related-commit "$(git rev-parse HEAD)" --body "$(printf '%s\\nSubtask ID: %s' "$parent" "$name")"
    esac
done
"""


class Project:
    """A repository with a past. Its files are written directly, since real commands would take too long."""

    def __init__(self, directory, scale, clock):
        self.size = {name: max(1, round(count * scale)) for name, count in USUAL.items()}
        self.directory, self.root, self.clock = directory, directory / "project", clock
        self.taken = defaultdict(list)
        self.text = directory / "text"
        self.text.write_text(f"{'word ' * 12}end\n" * 16 * self.size["KiB in a text"])
        self._make_repository()
        self.bus, self.tasks = Bus(self.root), Tasks(self.root)
        self._add_agents()
        self._add_mail()
        self._add_records()

    def git(self, *words, **options):
        return subprocess.check_output(["git", "-C", self.root, *words], text=True, **options).strip()

    def _make_repository(self):
        self.root.mkdir()
        self.git("init", "-q", "--initial-branch=main")
        self.git("config", "user.name", "Benchmark")
        self.git("config", "user.email", "benchmark@example.invalid")
        commit = "commit refs/heads/main\ncommitter a <a@example.invalid> {} +0000\ndata 4\nWork\n"
        past = (commit.format(1_000_000_000 + n) for n in range(self.size["commits"]))
        self.git("fast-import", "--quiet", input="".join(past))

    def _add_agents(self):
        (coder := self.directory / "coder").write_text(CODER)
        coder.chmod(0o755)
        self.bus.add_agent("coder", "generic-cli", command=str(coder), args=["--chat"])
        for n in range(self.size["agents"]):
            self.bus.add_agent(f"agent-{n}", "generic-cli", command="true")

    def put(self, relative, data):
        Path(self.bus.store.path(relative)).write_bytes(data)

    def put_message(self, draft, stage, then):
        message_id = os.urandom(16).hex()
        name = sending.name(instants.stamp(then), draft.type, message_id)
        self.put(f"{layout.folder(draft.recipient, stage)}/{name}", message.render(draft, message_id, then))

    def _add_mail(self):
        for n in range(self.size["processed messages"]):
            done = message.Draft("coder", "codex", "IMPLEMENTATION_DONE", "Done", f"Task ID: task-old{n}")
            self.put_message(done, layout.PROCESSED, LONG_AGO + n)
        for n in range(self.size["waiting messages"]):
            self.put_message(
                message.Draft("codex", "antigravity", "QUESTION", "s", "b"), layout.NEW, LONG_AGO + n
            )

    def _add_records(self):
        for n in range(self.size["states"]):
            name = states.name(instants.stamp(LONG_AGO + n), f"{n:08x}")
            state = states.record("coder", "IDLE", "", "", LONG_AGO + n, 1, "host")
            self.put(f"{layout.state_folder('coder')}/{name}", records.pretty(state))
        self.tasks.create("Old", task_id="task-old", spec="Do it.", implementer="coder")
        ended = self.tasks.stop("task-old")["task"]
        for n in range(self.size["ended Tasks"]):
            self.put(task_record.path(f"task-old{n}"), records.pretty(ended | {"id": f"task-old{n}"}))
        event = journal.append(self.bus.store, "BUS_MESSAGE_SENT", {"type": "QUESTION"}, agentId="codex")
        with open(self.bus.store.path(JOURNAL), "ab") as file:
            for n in range(1, self.size["events"]):
                file.write(records.compact(event | {"sequence": event["sequence"] + n}))

    def open_session(self):
        coder = executables.resolve(self.bus.store.root, self.bus.init(), "coder")
        return manager.open_session(self.bus.store, coder).session["id"]

    def add_ended_sessions(self):
        manager.close(self.bus.store, first := self.open_session())
        ended = files.load(self.bus.store, first)
        for n in range(self.size["ended Sessions"]):
            name = f"{first[:-8]}{n:08x}"
            self.put(session_record.path(name), records.pretty(ended | {"id": name}))

    def timed(self, name, flags="", *more, **options):
        """Run `busref NAME FLAGS`, and give its output. Flags in `name` tell one use of a command from another."""
        start = self.clock()
        words = [BUSREF, *name.split(), *flags.split(), *more]
        done = subprocess.run(words, cwd=self.root, capture_output=True, text=True, **options)
        self.taken[name].append(self.clock() - start)
        if done.returncode:
            sys.exit(f"busref {name} failed: {done.stdout[-500:]}{done.stderr[-500:]}")
        return done.stdout.strip()

    def close_sessions(self):
        for root in (self.root, *self.root.glob(f"{layout.BUS}/worktrees/*/*")):
            store = Bus(root).store
            for session in manager.listing(store):
                if session["state"] in session_record.LIVE:
                    manager.close(store, session["id"])


def queue_commands(project):
    timed = project.timed
    for n in ROUNDS:
        timed("init")
        timed("send", f"{SEND} --body-file", project.text)
        timed("send --dedupe-key", f"key-{n} {SEND} --body b")
        claim = timed("wait", "--agent antigravity")
        timed("messages")
        timed("messages --id", claim.removesuffix(".md")[-12:])
        timed("complete", "--message-path", claim)
        timed("state", "--agent coder --state IDLE")
        timed("status")
        timed("agent-add", f"--agent new-{n} --adapter generic-cli")
        timed("agent-list")
        timed("events")
        timed("events --all")
        timed("events --task", "task-old")
    os.sync()  # a file that is not on the disk yet is much cheaper to delete
    timed("clean", f"--confirm {layout.CONFIRMATION}")


def task_commands(project):
    timed = project.timed
    project.add_ended_sessions()
    for n in ROUNDS:
        task = f"--id task-new{n}"
        timed("task create", f"{task} --title New --implementer coder --spec-file", project.text)
        timed("task stop", task)
        timed("task resume", task)
        timed("task error", task)
        project.tasks.resume(f"task-new{n}")
        timed("task dispatch", f"{task} --wait-ms 0")
        timed("task status")
        timed("task list")
        project.git("commit", "--quiet", "--allow-empty", "--message", f"Work on task-new{n}")
        commit, body = project.git("rev-parse", "HEAD"), f"Task ID: task-new{n}"
        project.bus.send("coder", "codex", "IMPLEMENTATION_DONE", "Done", body, related_commit=commit)
        timed("task inspect", task)
        timed("task review", f"{task} --decision REVIEW_APPROVED")
        timed("release approve", f"{task} --confirm RELEASE_APPROVED")
        timed("release check", task)
    for n in ROUNDS:
        project.tasks.create("Launched", task_id=f"task-launch{n}", spec="Do it.", implementer="agent-0")
        timed("launch --id", f"task-launch{n}")
    for _ in ROUNDS:
        for n in range(project.size["stale claims"]):
            order = message.Draft(
                "codex", "coder", "IMPLEMENT", "Old", "Task ID: task-old", f"task:task-old:{n}"
            )
            project.put_message(order, layout.PROCESSING, LONG_AGO + n)
        timed("recover inspect", "--id task-old --stale-after-seconds 0.001")
        recovered = json.loads(timed("recover", "--stale-after-seconds 0.001"))["recovered"]
        assert len(recovered) == project.size["stale claims"]


def session_commands(project):
    timed = project.timed
    project.add_ended_sessions()
    for _ in ROUNDS:
        session = f"--id {timed('session open', '--agent coder')}"
        timed("session write", f"{session} --input", project.text.read_text()[:60_000])
        timed("session resize", f"{session} --cols 100 --rows 40")
        timed("session list")
        for word in ("status", "inspect", "read"):
            timed(f"session {word}", session)
        timed("session close", session)
        timed("session interrupt", f"--id {project.open_session()}")
        project.close_sessions()
        timed("launch", "--agent agent-0 --prompt Go")


def graph_commands(project):
    """A graph is run only once, since each of its subtasks starts a Host and an agent."""
    timed, count = project.timed, project.size["subtasks"]
    subtasks = [
        {
            "id": f"part-{n}",
            "implementer": "coder",
            "spec": "Do it.",
            "dependsOn": [f"part-{(n - 1) // 2}"] * (n > 0),
        }
        for n in range(count + 1)
    ]
    for n in ROUNDS:
        parent = {
            "id": (graph := f"task-graph{n}"),
            "title": "Graph",
            "planner": "codex",
            "reviewer": "codex",
        }
        given = json.dumps(
            {"schemaVersion": 1, "maxConcurrency": 4, "parentTask": parent, "subtasks": subtasks}
        )
        timed("task graph-validate", "--input -", input=given)
        timed("task graph-create", "--input -", input=given)
        for word in ("plan", "stop", "resume"):
            timed(f"task graph-{word}", graph)
        timed("task graph-dispatch", f"{graph} part-0")
    timed("task graph-run", f"{graph} --until-done")
    for _ in ROUNDS:
        for word in ("status", "inspect", "recover"):
            timed(f"task graph-{word}", graph)
    timed("task graph-integrate", graph)
    timed("task graph-review", f"{graph} --decision REVIEW_APPROVED")
    timed("task graph-cleanup", graph)


def other_commands(project):
    journal_path = project.directory / "journal"
    journal_path.mkdir()
    drain.write_segments(journal_path / drain.journal.boot_name(drain.BOOT), project.size["aotx records"], 64)
    requests = '{"id": 1, "op": "hello"}\n' * project.size["harness requests"]
    for _ in ROUNDS:
        project.timed("drain", "", journal_path)
        project.timed("drain --list", "", journal_path)
        assert '"ok": false' not in project.timed("harness", input=requests)


GROUPS = {
    "queue": queue_commands,
    "task": task_commands,
    "session": session_commands,
    "graph": graph_commands,
    "other": other_commands,
}


@contextmanager
def new_project(scale, clock):
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch).resolve(), scale, clock)
        try:
            yield project
        finally:
            project.close_sessions()


def measure(group, scale, clock):
    with new_project(scale, clock) as project:
        group(project)
    return {name: min(times) * 1000 for name, times in project.taken.items()}


def main():
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument(
        "--cpu", action="store_true", help="count processor time, but not a Host's or an agent's"
    )
    flags.add_argument("--only", choices=GROUPS, help="one group of commands")
    given = flags.parse_args()
    clock, too_steep = children_cpu if given.cpu else time.perf_counter, []
    print("A usual bus: " + ", ".join(f"{count:,} {name}" for name, count in USUAL.items()))
    print("\n| Command | A tenth, ms | Usual, ms | Ten times, ms | Growth |\n|---|---|---|---|---|")
    for group in [given.only] if given.only else GROUPS:
        tenths, usuals, tens = (measure(GROUPS[group], scale, clock) for scale in SCALES)
        for name, usual in usuals.items():
            growth = max(tens[name] - usual, 0) / max(usual - tenths[name], NOISE * usual)
            too_steep += [name] * (growth > MAX_GROWTH)
            print(
                f"| `{name}` | {tenths[name]:.0f} | {usual:.0f} | {tens[name]:.0f} | {growth:.0f} |",
                flush=True,
            )
    if too_steep:
        sys.exit(f"These grow faster than their job: {', '.join(too_steep)}")


if __name__ == "__main__":
    main()
