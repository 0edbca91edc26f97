"""Looking for a Task's completion, and bringing its record up to date."""

from collections.abc import Iterator
from functools import cache, partial

from busref.agentbus import git
from busref.agentbus.store import Store
from busref.agentbus.task import choices, mail, reviewing, storage
from busref.agentbus.task.choices import Verdict
from busspec.agentbus import instants
from busspec.agentbus.queue import registry
from busspec.agentbus.records import Record
from busspec.agentbus.task import completion
from busspec.agentbus.task.letters import Letter


def completions(store: Store, config: Record, task: Record) -> Iterator[Letter]:
    """From every inbox, so that a completion that went to the wrong agent can be shown."""
    since = instants.read(task["createdAt"]) or 0
    return mail.scan(store, registry.agent_ids(config), since, completion.TYPE)


def look(store: Store, config: Record, task: Record) -> Verdict:
    """What the completions would do to the Task. This changes nothing."""
    return choices.take_completion(
        task, completions(store, config, task), cache(partial(git.commit, store.root))
    )


def settle(store: Store, config: Record, task: Record) -> Verdict:
    """Bring a locked Task up to date: finish a review that was cut short, and take a completion."""
    if choices.is_unannounced(task):
        task, _ = reviewing.finish(store, task)
    verdict = look(store, config, task)
    task = storage.save(store, task, verdict.task)
    if verdict.accepted:
        data = {"relatedCommit": task["implementationCommit"], "round": task["round"]}
        storage.note(
            store, task, "IMPLEMENTATION_RECEIVED", data, "implementer", messageId=verdict.accepted.id
        )
    return verdict._replace(task=task)


def refresh(store: Store, config: Record, task_id: str) -> Verdict:
    """As `settle`, taking the lock only if there is something to change."""
    verdict = look(store, config, storage.read(store, task_id))
    if not verdict.accepted and not choices.is_unannounced(verdict.task):
        return verdict
    with storage.locked(store, task_id) as task:
        return settle(store, config, task)
