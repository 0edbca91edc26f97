"""`recover` reads the mail and the log once, however many claims it has to judge."""

from collections import Counter

from buscheck.agentbus import workspace
from buscheck.agentbus.project import now
from busref.agentbus import Bus, git
from busref.agentbus.store import Store
from busspec.agentbus.queue.message import Draft
from tests.task.helpers import plant

HOUR_MS = 3_600_000


def claim(project, task_id):
    plant(project, "WAITING_IMPLEMENTER", task_id)
    project.send(Draft("codex", "impl", "IMPLEMENT", "Implement", f"Task ID: {task_id}"))
    Bus().wait("impl", lease_seconds=1)


def answer(project, task_id):
    project.send(Draft("impl", "codex", "ANSWER", "Answer", f"Task ID: {task_id}"))


def recover(on_hold):
    return Bus(clock=lambda: now() + HOUR_MS).recover(on_hold=on_hold)


def test_no_message_is_read_again_for_each_claim(project, monkeypatch):
    names = [f"task-t{number}" for number in range(20)]
    for name in names:
        claim(project, name)
    for name in names[::2]:
        answer(project, name)
    workspace.git(project.root, "checkout", "--quiet", "-b", "side")
    workspace.git(project.root, "commit", "--allow-empty", "--message", "Mend task-t1")
    # The commit that the repository starts with is as new as the claims, so HEAD has to leave it.
    workspace.git(project.root, "checkout", "--quiet", "--orphan", "empty")
    reads, runs, read, attempt = Counter(), [], Store.read, git.attempt
    monkeypatch.setattr(Store, "read", lambda store, *rest: reads.update(rest[:1]) or read(store, *rest))
    monkeypatch.setattr(git, "attempt", lambda *words: runs.append(words) or attempt(*words))
    holds = []
    assert len(recover(holds.append)) == 9
    assert {each["taskId"]: len(each["matches"]) for each in holds} == dict.fromkeys(
        [*names[::2], "task-t1"], 1
    )
    assert max(times for path, times in reads.items() if path.endswith(".md")) <= 3
    assert len(runs) <= 4


def test_a_claim_that_is_made_during_a_recovery_is_judged_by_its_own_mail(project):
    claim(project, "task-t0")
    answer(project, "task-t0")
    plant(project, "WAITING_IMPLEMENTER", "task-t1")
    project.send(Draft("codex", "other", "QUESTION", "Ask", "Task ID: task-t1"))
    holds = []

    def meanwhile(held):
        if not holds:
            Bus().wait("other", lease_seconds=1)
            project.send(Draft("other", "codex", "ANSWER", "Answer", "Task ID: task-t1"))
        holds.append(held["taskId"])

    assert (recover(meanwhile), holds) == ([], ["task-t0", "task-t1"])
