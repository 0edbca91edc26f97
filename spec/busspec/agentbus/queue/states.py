"""An agent says what it is doing by adding a record to `state/AGENT/`. Any state may follow any."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from busspec.agentbus import instants, records
from busspec.agentbus.queue import layout, registry, sending
from busspec.agentbus.queue.state import FILES, Bus, Files, refusal
from busspec.agentbus.records import Record
from busspec.agentbus.sources import overview, protocol
from busspec.harness import Reply
from busspec.model import Becomes, Clauses, Holds, Like, Reads, Span
from busspec.refusal import Refused
from busspec.rules import Rule, implied, must, shared, should
from busspec.text import shown

STATES = (
    "IDLE",
    "CLARIFYING",
    "SPEC_READY",
    "IMPLEMENTING",
    "WAITING",
    "REVIEWING",
    "CHANGES_REQUESTED",
    "APPROVED",
    "RELEASING",
    "STOPPED",
    "ERROR",
)

APPENDED = must(
    "queue.state.appended",
    "Setting a state adds one record, named from its stamp, with the agent, state, details and time.",
    shared("each reads the other's states, and finds the latest by its name"),
)
KNOWN = must(
    "queue.state.known",
    "Setting a state other than the protocol's eleven is refused with `bad-value`.",
    implied(protocol("States and diagnostics"), "it lists the states that can be stored"),
)
LAST_WINS = should(
    "queue.state.last-wins",
    "An agent's current state is the one that was set last, even if a clock stood still or went back.",
    protocol("Message lifecycle") + ", which speaks of the latest state, but not by which clock",
    follows=("queue.state.current",),
)


def require(state: str) -> None:
    if state not in STATES:
        raise Refused("bad-value", f"{state!r} is not a state; use one of {', '.join(STATES)}")


def name(stamp: str, nonce: str) -> str:
    """`stamp` is `instants.next_stamp` over the agent's records, and `nonce` is 8 random hex digits."""
    return f"{stamp}-{nonce}.json"


def record(agent: str, state: str, details: str, commit: str, now: int, pid: int, host: str) -> Record:
    return {
        "agent": agent,
        "state": state,
        "details": details,
        "related_commit": commit,
        "updated_at": instants.iso(now),
        "process_id": pid,
        "machine_name": host,
    }


def record_names(bus: Bus, agent: str) -> list[str]:
    """Oldest first."""
    places = (path.rpartition("/") for path in bus.states)
    return sorted(
        name for folder, _, name in places if folder == layout.state_folder(agent) and name.endswith(".json")
    )


class State(NamedTuple):
    """Set an agent's state."""

    state: str
    agent: str = "antigravity"
    details: str = ""


def set_state(bus: Bus, ask: State, reply: Reply, now: Span) -> Clauses:
    folder, wanted = layout.state_folder(ask.agent), ask._asdict()
    expected = f"one new record {folder}/STAMP-....json, with {shown(wanted)} and updated_at"

    def is_as_asked(last: tuple[str, Record] | None) -> bool:
        return bool(
            last and last[0] not in bus.files and wanted.items() <= {"details": "", **last[1]}.items()
        )

    def in_detail(path: str, written: Record, files: Files) -> Clauses:
        added = [each for each in files if each.startswith(f"{folder}/") and each not in bus.files]
        name, earlier = path.rpartition("/")[2], record_names(bus, ask.agent)
        times = (instants.stamped(name), instants.read(written["updated_at"]))
        held = reply.ok and added == [path] and all(sending.is_fresh(each, bus, now) for each in times)
        yield Holds(APPENDED, held, expected)
        if held and earlier:
            yield Holds(LAST_WINS, name > earlier[-1], f"a name that sorts after {earlier[-1]}", name)

    if ask.agent not in bus.agents:
        yield from registry.unknown_agent(bus, reply)
    elif ask.state not in STATES:
        yield from refusal(KNOWN, bus, reply, "bad-value", "usage")
    else:
        part = ("set_last", ask.agent)
        yield Becomes(APPENDED, part, [Like(expected, is_as_asked)], expected)
        yield Reads(part, lambda last: [Reads(FILES, lambda files: in_detail(last[0], last[1], files))])


# The current state.

CURRENT = must(
    "queue.state.current",
    "An agent's current state is its newest state record, whoever wrote it.",
    implied(protocol("Message lifecycle"), "`wait` goes by an agent's latest state"),
)
SKIPS_DAMAGE = should(
    "queue.state.damaged", "A damaged state record is passed over in favour of the one before it."
)


def is_valid(state: Record | None, agent: str) -> bool:
    return (
        state is not None
        and state.get("agent") == agent
        and state.get("state") in STATES
        and instants.read(state.get("updated_at")) is not None
    )


class Current(NamedTuple):
    record: Record | None
    passed_over: int


def current(agent: str, names: Iterable[str], read: Callable[[str], Record | None]) -> Current:
    newest_first = sorted((each for each in names if each.endswith(".json")), reverse=True)
    for passed_over, each in enumerate(newest_first):
        if is_valid(state := read(each), agent):
            return Current(state, passed_over)
    return Current(None, len(newest_first))


def current_in(bus: Bus, agent: str) -> Current:
    folder = layout.state_folder(agent)
    return current(agent, record_names(bus, agent), lambda name: records.read(bus.states[f"{folder}/{name}"]))


def _went_back(bus: Bus, agent: str) -> bool:
    """Whether the record that was written last is not the newest by name."""
    newest = [f"{layout.state_folder(agent)}/{name}" for name in record_names(bus, agent)[-1:]]
    return agent in bus.set_last and [bus.set_last[agent][0]] != newest


# A planner that waits for a failed implementer would wait for hours, so `wait` looks at states before each
# attempt to claim. Whether an agent's own ERROR ends its `wait` is the implementation's choice.

ERROR_ENDS_WAIT = must(
    "queue.wait.error",
    "The planner's or reviewer's `wait` refuses with `agent-failed` as soon as the implementer is in ERROR.",
    protocol("Message lifecycle"),
)
UNAFFECTED = must(
    "queue.wait.unaffected",
    "No other agent's state ends a `wait`, but for a current ERROR of the implementer that it watches.",
    implied(protocol("Message lifecycle"), "it names the one state that ends a `wait` early"),
)


def watched_implementer(config: Record, agent: str) -> str | None:
    roles: dict[str, str] = config.get("workflow", {})
    return roles.get("implementer") if agent in (roles.get("planner"), roles.get("reviewer")) else None


def ends_wait(bus: Bus, agent: str) -> bool | None:
    """Whether this agent's `wait` has to end for an ERROR. None if it may, and then it may break too."""

    def has_failed(each: str) -> bool | None:
        # Only a *should* says which state is current after damage, or after a clock has gone back.
        record, passed_over = current_in(bus, each)
        return (
            None
            if passed_over or (record and _went_back(bus, each))
            else bool(record and record["state"] == "ERROR")
        )

    implementer = watched_implementer(bus.registry, agent)
    watched = has_failed(implementer) if implementer else False
    return watched if watched or has_failed(agent) is False else None


def watching(bus: Bus, agent: str, reply: Reply) -> Clauses:
    """The part of `wait` that looks at states."""
    ended, gave_up = ends_wait(bus, agent), reply.error == "agent-failed"
    could_mislead = any(b'"ERROR"' in data or b'"STOPPED"' in data for data in bus.states.values())
    if ended:
        yield from refusal(ERROR_ENDS_WAIT, bus, reply, "agent-failed")
    elif ended is False and (gave_up or could_mislead):
        yield Holds(
            UNAFFECTED, not gave_up, "a wait that goes ahead, since no agent that it watches is in ERROR"
        )


# `status` takes no lock, so on a busy bus its counts need not come from one moment.

COUNTS = must(
    "queue.status.counts",
    "`status` gives the number of messages in each stage of each registered agent.",
    implied(overview("Architecture"), "`status` is how a user finds where to resume"),
)


class Status(NamedTuple):
    """Ask for each agent's state, and the number of its messages in each stage."""


def has_damage(bus: Bus) -> bool:
    """If so, `status` may break."""
    return any(current_in(bus, agent).passed_over for agent in bus.agents)


def status(bus: Bus, reply: Reply) -> Clauses:
    if has_damage(bus) and not reply.ok:
        yield Holds(SKIPS_DAMAGE, False, "a status")
        return
    yield from counts(COUNTS, bus, reply)
    for agent in bus.agents if reply.ok else ():
        (record, passed_over), said = current_in(bus, agent), reply["states"].get(agent)
        # Where the clock and the order of writing disagree, `LAST_WINS` has been broken already.
        if passed_over or ((record or said) and not _went_back(bus, agent)):
            wanted, seen = (each and (each["state"], each.get("details") or "") for each in (record, said))
            rule = SKIPS_DAMAGE if passed_over else CURRENT
            yield Holds(rule, wanted == seen, f"{agent} in {shown(wanted)}", f"{agent} in {shown(seen)}")


def counts(rule: Rule, bus: Bus, reply: Reply) -> Clauses:
    # An implementation need not count a file that it would never deliver.
    if all(instants.stamped(each.name) and not each.link for each in bus.messages.values()):
        stages = layout.STAGES[:3]
        wanted = {agent: {stage: len(bus.inside(stage, agent)) for stage in stages} for agent in bus.agents}
        said = {
            agent: {stage: each[stage] for stage in stages} for agent, each in reply.get("queues", {}).items()
        }
        yield Holds(rule, said == wanted, lambda: shown(wanted, 500), shown(said, 500) if reply.ok else None)
