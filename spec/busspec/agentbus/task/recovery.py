"""After a crash, look first. `recover inspect` gathers the facts, and the user chooses what to do.

A stale claim may be work that was done by an agent that died before it completed the message. Taking the claim
back would have the work done twice. So the documents allow it only after a check for a match. An implementation with
the `hold-back` capability makes that check. One without leaves it to the user, and may always take the claim back.

`queue.recovery.fate` says what `recover` owes any claim, and `is_matched` here is its `held_back`. So from the
instant that the lease on a Task's order ends:

    The claim has         `recover`                       `recover --force`
    a match               must leave it                   as with no match
    no match              should take it back             should take it back
    only earlier commits  should take it back             as with no match
    anything else         may do either                   as with no match

Before that instant it must stay, forced or not. If the lease ends while `recover` runs, either is allowed.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from busspec.agentbus import instants, records
from busspec.agentbus.queue import layout
from busspec.agentbus.queue.claiming import LEASE_SUFFIX
from busspec.agentbus.queue.recovery import DEFAULT_STALE_AFTER_SECONDS, Fate, fate
from busspec.agentbus.records import Record
from busspec.agentbus.session.record import ENDED, FAILED, LIVE
from busspec.agentbus.sources import mcp, overview, session_runtime
from busspec.agentbus.task import completion, dispatch, record, workflow
from busspec.agentbus.task.state import Message, Process, State, opens_no_session, reads
from busspec.harness import Reply
from busspec.model import Becomes, Clauses, Holds, Like, Reads, Span, Stays
from busspec.rules import Rule, must, should

# Claims, and what matches them.


def orders(state: State, task_id: str, stage: str) -> list[Message]:
    """The messages in one stage that hold the Task's specification as an order, oldest first."""
    spec = state.tasks[task_id]["spec"]
    own = [each for each in state.sent.get(dispatch.ORDER, ()) if spec and spec in each.body]
    return [each for each in own if _stage(state.places.get(each.id)) == stage]


def _stage(path: str | None) -> str | None:
    return path.split("/")[2] if path else None


class Claim(NamedTuple):
    task: Record
    order: Message
    lease_ends: Span
    claimed: Span
    """As its lease says."""

    def fate(self, now: Span, held_back: bool | None = False) -> Fate | None:
        return fate(self.lease_ends, self.claimed, now, DEFAULT_STALE_AFTER_SECONDS * 1000, held_back)

    def is_stale(self, now: Span) -> bool:
        owed = self.fate(now)
        return owed is not None and owed.stage == layout.NEW


def claims(state: State) -> Iterator[Claim]:
    """The leased claims on the Tasks' orders."""
    for task_id, task in state.tasks.items():
        for order in orders(state, task_id, layout.PROCESSING):
            name = state.places[order.id].removeprefix("inbox/") + LEASE_SUFFIX
            lease = records.read(state.files["inbox"].get(name)) or {}
            ends, claimed = (instants.read(lease.get(key)) for key in ("expires_at", "claimed_at"))
            if ends is not None and claimed is not None:
                yield Claim(task, order, Span(ends, ends), Span(claimed, claimed))


def matches(state: State, claim: Claim) -> set[str]:
    """The kinds of match that a claim surely has: what its claimant has done for a running Task in this round."""
    task = claim.task
    kinds = {
        "completion" if report.type == completion.TYPE else "reply"
        for report in state.reports_since_dispatch(task["id"])
        if (report.task, report.sender, report.round) == (task["id"], claim.order.recipient, task["round"])
    }
    if state.past(task["id"]).committed_in == task["round"]:
        kinds.add("commit")
    return kinds if task["status"] in workflow.RUNNING else set()


def is_matched(state: State, claim: Claim) -> bool | None:
    """The documents do not say what matches. So any other message, Task or new commit may be taken for a match."""
    if len(state.places) == len(state.tasks) == 1 and state.commits == state.earlier_commits:
        return False
    return True if matches(state, claim) else None


# Taking claims back.

HELD_BACK = must(
    "task.recover.held-back",
    "With the `hold-back` capability, `recover` leaves a Task's stale claim alone if it has a matching"
    " completion, commit or reply.",
    overview("Architecture"),
)
RETURNED = should(
    "task.recover.returned",
    "With the `hold-back` capability, `recover` takes back a Task's stale claim if no completion, commit or"
    " reply matches it, or if it is forced.",
    "the documents forbid recovering a claim that has a match, and do not say what is none",
)
EARLIER_COMMIT = should(
    "task.recover.earlier-commit",
    "A commit that was checked out before a Task's dispatch, and names no Task, does not hold back its stale"
    " claim, whatever its date.",
    "the documents do not say which commits match",
    follows=("task.recover.returned",),
)


def recover(state: State, force: bool, now: Span) -> Clauses:
    for claim in claims(state):
        held_back = False if force else is_matched(state, claim)
        owed = claim.fate(now, held_back)
        if held_back and claim.is_stale(now):
            yield _is_in(
                layout.PROCESSING, HELD_BACK, claim, f", since it has a {min(matches(state, claim))}"
            )
        elif owed and owed.stage == layout.NEW and state.earlier_commits and not force:
            yield _is_in(owed.stage, EARLIER_COMMIT, claim)
        elif owed and owed.stage == layout.NEW and owed.rule.level == "must":
            yield _is_in(owed.stage, RETURNED, claim)
        elif owed:
            yield _is_in(owed.stage, owed.rule, claim)


def _is_in(stage: str, rule: Rule, claim: Claim, why: str = "") -> Becomes:
    there = Like(
        f"the {dispatch.ORDER} of {claim.task['id']} is in {stage}/{why}", lambda path: _stage(path) == stage
    )
    return Becomes(rule, ("places", claim.order.id), [there], there.words)


# Looking first.

READ_ONLY = must(
    "task.inspect.read-only",
    "`recover inspect` changes no Task, message or state, even when a completion is waiting.",
    session_runtime("Task and review semantics"),
)
INERT = must(
    "task.inspect.inert",
    "`recover inspect` starts no agent and replays no input.",
    mcp("Workflow boundaries"),
)
FACTS = must(
    "task.inspect.facts",
    "`recover inspect` gives the Task's status and its last error.",
    mcp("Workflow boundaries"),
    follows=("task.inspect.read-only",),
)
SESSION = must(
    "task.inspect.session",
    "When the Task has a `sessionId`, `recover inspect` gives the state of that Session.",
    mcp("Workflow boundaries"),
)
SHOWN = should(
    "task.recover.shown",
    "`recover inspect` shows each of the Task's stale claims with its matches.",
    follows=("task.recover.held-back",),
)


class Inspect(NamedTuple):
    """Ask `recover inspect` for the facts about a Task."""

    task: str


def inspect(state: State, ask: Inspect, reply: Reply, now: Span) -> Clauses:
    # Not the Sessions' records, which their Hosts rewrite at any time.
    for folder in (record.FOLDER, "inbox", "state"):
        yield Stays(READ_ONLY, ("files", folder), f"no change in {folder}/")
    yield opens_no_session(INERT, state)
    yield Reads(("processes",), partial(_unprompted, state))
    yield Holds(FACTS, reply.ok, "the facts")
    if reply.ok:
        yield Reads(("tasks", ask.task), partial(_facts, reply))
        yield reads(partial(_session, state, reply), ("tasks", ask.task), ("sessions",))
        if "explains" in state.capabilities:
            yield from _stale_claims(state, ask, reply, now)


def _unprompted(state: State, processes: Mapping[int, Process]) -> Clauses:
    before, after = ([each.heard for each in found.values()] for found in (state.processes, processes))
    yield Holds(INERT, before == after, "no new process and no input", "the agent was started or written to")


def _facts(reply: Reply, task: Record) -> Clauses:
    """It may show where a running Task is about to go."""
    shown, stored = reply["task"]["status"], task["status"]
    is_ahead = stored in workflow.RUNNING and shown in ("REVIEWING", "ERROR")
    yield Holds(FACTS, shown == stored or is_ahead, f"the status {stored}", f"the status {shown}")
    if error := task.get("lastError"):
        code = (reply.get("lastError") or reply["task"].get("lastError") or {}).get("code")
        yield Holds(
            FACTS, code == error.get("code"), f"the last error {error.get('code')}", f"it gives {code}"
        )


def _session(state: State, reply: Reply, task: Record, sessions: Mapping[str, Record]) -> Clauses:
    if task.get("sessionId") not in sessions:
        return
    shown, code = reply.get("session") or {}, state.exit_codes.get(state.past(task["id"]).process or 0)
    has_ended = code is not None and task["status"] != "ERROR"  # a failed dispatch may keep an older id
    is_live = state.agent_runs(task["id"]) and sessions[task["sessionId"]].get("state") in LIVE
    states = ENDED if has_ended else LIVE if is_live else (*LIVE, *ENDED)
    held = shown.get("id") == task["sessionId"] and shown.get("state") in states
    yield Holds(SESSION, held, f"its Session, {' or '.join(states)}", f"{shown or 'no Session'}")
    if code and task["status"] in workflow.RUNNING:
        reported = shown.get("state") == FAILED or reply["task"]["status"] == "ERROR"
        yield Holds(
            dispatch.FAILURE, reported, "a failed Session, or ERROR", f"the Session is {shown.get('state')}"
        )


def _stale_claims(state: State, ask: Inspect, reply: Reply, now: Span) -> Clauses:
    shown = {each["path"].rpartition("/")[2]: each["matches"] for each in reply.get("staleClaims", [])}
    for claim in claims(state):
        if claim.task["id"] == ask.task and claim.is_stale(now):
            listed, sure = shown.get(state.places[claim.order.id].rpartition("/")[2]), matches(state, claim)
            kinds = {match["kind"] for match in listed or []}
            has_none = is_matched(state, claim) is False and not state.earlier_commits
            held = listed is not None and sure <= kinds and not (has_none and kinds)
            seen = "it is not shown" if listed is None else f"it has {sorted(kinds)}"
            yield Holds(SHOWN, held, f"the claim, with the matches {sorted(sure)}", seen)
