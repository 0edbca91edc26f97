"""What shows that the work of a stale claim may have been done already."""

from collections.abc import Iterator

from busref.agentbus import git
from busref.agentbus.queue import recovery as queue_recovery
from busref.agentbus.queue.choices import is_stale
from busref.agentbus.store import Store
from busref.agentbus.task import choices, mail, storage
from busspec.agentbus import instants
from busspec.agentbus.envelope import Failure
from busspec.agentbus.queue import claiming, layout, registry
from busspec.agentbus.records import Record
from busspec.agentbus.task import letters
from busspec.agentbus.task.letters import Letter

MAX_COMMITS = 20


def held_back(store: Store, config: Record, path: str) -> Record | None:
    """Why `recover` should leave this stale claim alone, if it should."""
    claim = mail.read(store, path)
    task_id = letters.task_of(claim) if claim else None
    if claim is None or task_id is None:
        return None
    try:
        task = storage.read(store, task_id)
    except Failure:
        return None
    described = _describe(store, config, task, claim)
    return described if described["matches"] else None


def stale(store: Store, config: Record, task: Record, stale_after_ms: int) -> Iterator[Record]:
    for agent in registry.agent_ids(config):
        folder = layout.folder(agent, layout.PROCESSING)
        for name in claiming.in_order(store.names_if_any(folder)):
            claim = mail.read(store, f"{folder}/{name}")
            if claim is None or letters.task_of(claim) != task["id"]:
                continue
            try:
                lease = queue_recovery.read_claim(store, f"{folder}/{name}")
            except FileNotFoundError:  # completed since it was read
                continue
            if is_stale(lease, store.now(), stale_after_ms):
                ended = None if lease.expires_at is None else instants.iso(lease.expires_at)
                yield _describe(store, config, task, claim) | {"expiredAt": ended}


def _describe(store: Store, config: Record, task: Record, claim: Letter) -> Record:
    matches = choices.answers(claim, mail.scan(store, registry.agent_ids(config), claim.created_at))
    if claim.type in choices.ASK_FOR_COMMITS:
        matches += [{"kind": "commit", "commit": commit} for commit in _commits(store, task, claim)]
    return {
        "taskId": task["id"],
        "agent": claim.recipient,
        "type": claim.type,
        "path": claim.path,
        "matches": matches,
        "advice": choices.claim_step(matches),
    }


def _commits(store: Store, task: Record, claim: Letter) -> list[str]:
    # Git's dates are in whole seconds, so what is known to have come earlier is ruled out by its hash.
    facts = task.get("dispatch") or {}
    known = [claim.related_commit]
    if facts.get("round") == letters.round_of(claim):
        known.append(str(facts.get("headCommit")))
    earlier = [f"^{commit}" for name in known if (commit := git.commit(store.root, name))]
    log = ("log", "-z", "--no-show-signature", "--format=%H %B", f"--since=@{claim.created_at // 1000} +0000")
    found = {}
    for start in ("HEAD", "--branches"):
        # With no commit yet git fails, and nothing matches.
        for entry in git.attempt(store.root, *log, start, *earlier, "--").output.split("\0")[:-1]:
            commit, _, text = entry.partition(" ")
            if choices.is_matching_commit(task["id"], text, on_head=start == "HEAD"):
                found[commit] = True
    return list(found)[:MAX_COMMITS]
