"""The release gate, for a Task or a Task Graph. Nothing else in the reference writes an approval."""

from busref.agentbus import git, locks
from busref.agentbus.events import journal
from busref.agentbus.graph import storage as graph_storage
from busref.agentbus.store import Store
from busref.agentbus.task import storage
from busspec.agentbus.records import Record
from busspec.agentbus.task import release


def _reviewed(store: Store, task_id: str) -> release.Reviewed:
    if storage.is_graph(store, task_id):
        work = release.reviewed_graph(task_id, graph_storage.read(store, task_id))
    else:
        work = release.reviewed(storage.read(store, task_id))
    # Another implementation may have stored a short hash, a branch, or a commit that never was.
    commit = git.commit(store.root, work.commit)
    if commit is None:
        raise release.shut(f"the reviewed commit {work.commit[:80]!r} is not a hash in this repository")
    return work._replace(commit=commit)


def _require_same(store: Store, work: release.Reviewed, revision: str | None) -> None:
    if revision is not None and git.resolve(store.root, revision) != work.commit:
        raise release.shut(f"{revision!r} is not {work.commit}, the commit that was reviewed")


def approve(store: Store, task_id: str, confirmation: str, revision: str | None = None) -> Record:
    release.require_confirmation(confirmation)
    work = _reviewed(store, task_id)
    _require_same(store, work, revision)
    with locks.hold(store, task_id):
        approval = store.record(release.path(task_id))
        if approval is None or not release.is_open(work, approval):
            approval = release.approval(work, store.now())
            store.publish_record(release.path(task_id), approval)
            journal.append(store, release.CONFIRMATION, {"commit": work.commit}, taskId=task_id)
    return approval


def check(store: Store, task_id: str, revision: str | None = None) -> Record:
    """The approval, or a refusal. This changes nothing."""
    work = _reviewed(store, task_id)
    approval = store.record(release.path(task_id))
    if approval is None or not release.is_open(work, approval):
        raise release.shut(f"{task_id} has passed review, but the user has not approved its release")
    _require_same(store, work, revision)
    return approval
