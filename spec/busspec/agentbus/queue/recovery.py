"""`recover` takes back the claims of agents that have gone away.

For the named agent, or else for each, and holding its queue lock: rename every stale claim back into
`new/`, and delete its lease. Giving the message another name shuts out its former claimant: see `completing`.
It will be delivered again, so delivery is *at least* once. Last, delete the abandoned locks.

    the claim's lease     younger than was asked    as old as was asked
    has not ended         must stay                 must stay
    has ended             should go back            must go back
    cannot be read        should stay               must go back

Where a deadline passes while the request runs, either will do. Nor does a claim have to go back while a Task holds
it back. `fate` is this table, and nothing else decides it.

A kill beside a rename can leave a lease with no message. That is not a claim, and it holds nothing up;
`recover` deletes it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from busspec.agentbus import instants
from busspec.agentbus.queue import claiming, layout, names, registry
from busspec.agentbus.queue.durations import DEFAULT_STALE_AFTER_SECONDS as DEFAULT_STALE_AFTER_SECONDS
from busspec.agentbus.queue.layout import NEW, PROCESSING
from busspec.agentbus.queue.state import FILES, Bus, Files, Message, message_part
from busspec.agentbus.records import Record
from busspec.agentbus.sources import overview, protocol
from busspec.harness import Reply
from busspec.model import IF_ALL_HELD, Becomes, Clauses, Holds, Reads, Span
from busspec.rules import Rule, implied, must, should
from busspec.text import shown

EXPIRED = must(
    "queue.recover.expired",
    "`recover` returns a claim to `new/`, unchanged, if its lease has ended and it is `stale_after_seconds` old.",
    protocol("Recovery and cleanup"),
)
PROMPT = should(
    "queue.recover.prompt",
    "A claim whose lease has ended is recovered whatever its age.",
    protocol("Recovery and cleanup") + ", which does not say whether the age applies to a claim with a lease",
    follows=("queue.recover.expired",),
)
LIVE = must(
    "queue.recover.live",
    "`recover` leaves a claim whose lease has not ended where it is.",
    protocol("Recovery and cleanup"),
)
UNLEASED = must(
    "queue.recover.unleased",
    "A claim with no readable lease, as a crash can leave, is recovered once it is `stale_after_seconds` old.",
    implied(
        overview("Architecture"),
        "it promises crash recovery, and a crash can fall between a claim and its lease",
    ),
)
PATIENT = should(
    "queue.recover.patient",
    "`recover` leaves a claim with no readable lease until it is `stale_after_seconds` old.",
)
SCOPE = must(
    "queue.recover.scope",
    "Recovering one agent leaves the others' claims alone.",
    protocol("Recovery and cleanup"),
)
UNLEASES = should("queue.recover.lease", "A recovered message leaves no lease behind.")
REPORTED = should(
    "queue.recover.reported", "The answer to `recover` names each recovered message, and no other."
)


class Fate(NamedTuple):
    """Where a claim has to be after `recover`, and the rule that says so. If that is a *should*, it is legal
    for the claim to be in either stage."""

    stage: str
    rule: Rule


def fate(
    lease_ends: Span | None, claimed: Span, now: Span, stale_after_ms: int, held_back: bool | None = False
) -> Fate | None:
    """What `recover` owes one claim. None leaves it free to take the claim back or to leave it.

    `lease_ends` is None if no lease can be read. A lease has ended from the very instant of its `expires_at`.

    `claimed` is a span because a claim's age may be measured from the lease's modification time, from its
    `claimed_at`, or from the message's change time, which a rename sets.

    `held_back` says that the claim is a Task's, that its work may be done, and that `recover` is not forced.
    It is None if that cannot be told. See `task.recovery`, whose own rule then asks for the claim to stay.
    """
    old = now.has_reached(claimed.plus(stale_after_ms))
    stale = old if lease_ends is None else now.has_reached(lease_ends)
    if stale is None:  # the deadline may have passed while the request ran
        return None
    if not stale:
        return Fate(PROCESSING, PATIENT if lease_ends is None else LIVE)
    if held_back is not False:
        return None
    if lease_ends is None:
        return Fate(NEW, UNLEASED)
    return Fate(NEW, EXPIRED if old else PROMPT)


class Recover(NamedTuple):
    """Take back the stale claims of one agent, or of all."""

    agent: str | None = None
    stale_after_seconds: float = 0.001


def recover(
    bus: Bus,
    ask: Recover,
    reply: Reply,
    now: Span,
    claimed: Mapping[int, Span] = {},
    held_back: Mapping[int, bool | None] = {},
) -> Clauses:
    """`claimed` and `held_back` are as for `fate`, by message. A claim that `claimed` lacks may have any age."""
    if ask.agent and ask.agent not in bus.agents:
        yield from registry.unknown_agent(bus, reply)
        return
    if risks := _risks(bus):
        yield Holds(risks[0], reply.ok, "a recovery")
        if not reply.ok:
            return
    for number, claim in _claims(bus).items():
        ends, since = claim.lease and claim.lease.ends, claimed.get(number, Span(0, instants.LAST))
        owed = fate(ends, since, now, round(ask.stale_after_seconds * 1000), held_back.get(number, False))
        yield from (
            _elsewhere(number, claim, owed)
            if ask.agent and ask.agent != claim.agent
            else _one(number, claim, owed)
        )
    if reply.ok:
        yield IF_ALL_HELD
        yield Reads(FILES, lambda files: _aftermath(bus, reply, files))


def _one(number: int, claim: Message, owed: Fate | None) -> Clauses:
    part, returned = message_part(number), claim.moved(NEW)
    if owed is None or owed.rule.level == "should":
        yield Becomes(None, part, [claim, returned])
    if owed and owed.stage == NEW:
        yield Becomes(owed.rule, part, [returned], f"message {number} back in new/ alone")
    elif owed:
        yield _stays(owed.rule, number)


def _elsewhere(number: int, claim: Message, owed: Fate | None) -> Clauses:
    """Another agent's claim. Leaving it alone shows something only if it is stale."""
    is_stale = owed and owed.stage == NEW
    yield Reads(FILES, lambda files: [_stays(SCOPE, number)] if is_stale or claim.path not in files else [])


def _stays(rule: Rule, number: int) -> Becomes:
    return Becomes(rule, message_part(number, "stage"), [PROCESSING], f"message {number} left in processing/")


def _aftermath(bus: Bus, reply: Reply, files: Files) -> Clauses:
    gone = {claim.data: claim for claim in _claims(bus).values() if claim.path not in files}
    returned = {
        gone[data].path: path
        for path, data in files.items()
        if data in gone and path.startswith(f"{layout.folder(gone[data].agent, NEW)}/")
    }
    if returned:
        leases = (path + claiming.LEASE_SUFFIX for pair in returned.items() for path in pair)
        left = [path for path in leases if path in files]
        yield Holds(UNLEASES, not left, "no lease left", lambda: f"{left[0]} is still there")
    said = sorted(each.get("name", "") for each in reply["recovered"] if each["kind"] == "message")
    if returned or said:
        wanted = sorted(path.rpartition("/")[2] for path in returned.values())
        yield Holds(REPORTED, said == wanted, lambda: shown(wanted), lambda: shown(said))


def _claims(bus: Bus) -> dict[int, Message]:
    return {number: each for number, each in bus.inside(PROCESSING).items() if each.agent in bus.agents}


def _risks(bus: Bus) -> list[Rule]:
    return [rule for number in _claims(bus) if (rule := names.at_risk(bus, number))]


def may_break(bus: Bus, ask: Recover) -> bool:
    return (not ask.agent or ask.agent in bus.agents) and bool(_risks(bus))


# The entries of the answer's `recovered`.


def recovered_message(agent: str, name: str, prior_name: str) -> Record:
    return {"kind": "message", "role": agent, "agent": agent, "name": name, "prior_name": prior_name}


def recovered_lock(name: str) -> Record:
    return {"kind": "lock", "name": name}
