"""The time that Task operations take, on a new bus and on one with a long history of messages."""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from buscheck.agentbus.project import Project, now
from busref.agentbus import Tasks
from busspec.agentbus import instants
from busspec.agentbus.queue import message, sending

WEEK_MS = 7 * 24 * 3600 * 1000


def add_history(project, size):
    for number in range(size):
        then = now() - WEEK_MS - number
        draft = message.Draft("impl", "codex", "IMPLEMENTATION_DONE", "Done", f"Task ID: task-old{number}")
        name = sending.name(instants.stamp(then), draft.type, f"{number:012x}")
        (project.bus / "inbox/codex/processed" / name).write_bytes(message.render(draft, str(number), then))


def measure(project, lives):
    tasks, taken = Tasks(project.root, home=str(project.home)), defaultdict(list)

    def timed(name, action, *args, **options):
        start = time.perf_counter()
        answer = action(*args, **options)
        taken[name].append(time.perf_counter() - start)
        return answer

    for _ in range(lives):
        task_id = timed("create", tasks.create, "Benchmark", spec="Do it.")["task"]["id"]
        timed("dispatch", tasks.dispatch, task_id, wait_ms=0)
        timed("status", tasks.status, task_id)
        commit = project.commit(task_id)
        project.send(
            message.Draft("impl", "codex", "IMPLEMENTATION_DONE", "Done", f"Task ID: {task_id}", "", commit)
        )
        timed("review", tasks.review, task_id, "REVIEW_APPROVED")
        tasks.approve_release(task_id, "RELEASE_APPROVED")
        timed("release check", tasks.check_release, task_id)
    return ", ".join(f"{name} {statistics.median(each) * 1000:.1f} ms" for name, each in taken.items())


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--size", type=int, default=10_000, help="completed messages in the history")
    for size in (0, flags.parse_args().size):
        with tempfile.TemporaryDirectory() as directory:
            project = Project(Path(directory).resolve(), 60)
            try:
                add_history(project, size)
                print(f"{size:,} old messages: {measure(project, 15)} (medians, in process, one Session)")
            finally:
                project.agents.end_all()


if __name__ == "__main__":
    main()
