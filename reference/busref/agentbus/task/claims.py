"""What shows that the work of a stale claim may have been done already."""

from collections.abc import Iterator
from itertools import islice

from busref.agentbus.queue import recovery as queue_recovery
from busref.agentbus.queue.choices import is_stale
from busref.agentbus.store import Store
from busref.agentbus.task import choices, mail, storage
from busref.agentbus.task.evidence import Evidence, Survey, claimed
from busspec.agentbus import instants
from busspec.agentbus.envelope import Failure
from busspec.agentbus.queue import registry
from busspec.agentbus.records import Record
from busspec.agentbus.task import letters
from busspec.agentbus.task.letters import Letter

MAX_COMMITS = 20


def held_back(evidence: Evidence, path: str) -> Record | None:
    """Why `recover` should leave this stale claim alone, if it should."""
    claim = mail.read(evidence.store, path)
    task_id = letters.task_of(claim) if claim else None
    if claim is None or task_id is None:
        return None
    try:
        task = storage.read(evidence.store, task_id)
    except Failure:
        return None
    described = _describe(evidence.about(claim), task, claim)
    return described if described["matches"] else None


def stale(store: Store, config: Record, task: Record, stale_after_ms: int) -> Iterator[Record]:
    agents = registry.agent_ids(config)
    evidence = Evidence(store, agents)
    for claim in claimed(store, agents):
        if letters.task_of(claim) != task["id"]:
            continue
        try:
            lease = queue_recovery.read_claim(store, claim.path.removeprefix(f"{store.directory}/"))
        except FileNotFoundError:  # completed since it was read
            continue
        if is_stale(lease, store.now(), stale_after_ms):
            ended = None if lease.expires_at is None else instants.iso(lease.expires_at)
            yield _describe(evidence.about(claim), task, claim) | {"expiredAt": ended}


def _describe(survey: Survey, task: Record, claim: Letter) -> Record:
    matches = choices.answers(claim, survey.sent(claim.recipient, task["id"]))
    if claim.type in choices.ASK_FOR_COMMITS:
        matches += [{"kind": "commit", "commit": commit} for commit in _commits(survey, task, claim)]
    return {
        "taskId": task["id"],
        "agent": claim.recipient,
        "type": claim.type,
        "path": claim.path,
        "matches": matches,
        "advice": choices.claim_step(matches),
    }


def _commits(survey: Survey, task: Record, claim: Letter) -> list[str]:
    # Git's dates are in whole seconds, so what is known to have come earlier is ruled out by its hash.
    facts = task.get("dispatch") or {}
    is_dispatched = facts.get("round") == letters.round_of(claim)
    known = (claim.related_commit, str(facts.get("headCommit")) if is_dispatched else "")
    found: dict[str, None] = {}
    for start in ("HEAD", "--branches"):
        matching = (
            commit.hash
            for commit in survey.commits(start, task["id"], claim.created_at, or_none=start == "HEAD")
            if choices.is_matching_commit(task["id"], commit.message, on_head=start == "HEAD")
            and not survey.is_before(start, commit, known)
        )
        found |= dict.fromkeys(islice(matching, MAX_COMMITS))
    return list(found)[:MAX_COMMITS]
