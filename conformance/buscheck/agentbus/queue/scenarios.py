"""Fixed trials, and the vectors as trials. Between them they put every rule to the test, whatever the seed."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import busvectors
from buscheck.agentbus.queue.driver import QueueDriver
from buscheck.agentbus.queue.driver.mail import Churn, Complete, CompleteOther
from buscheck.agentbus.queue.driver.peer import (
    FORMS,
    LINKS,
    DamageDedupe,
    EditLease,
    PassTime,
    Save,
    SaveState,
    SaveStranger,
)
from buscheck.agentbus.queue.driver.surroundings import Contend, EditConfig, Interrupt, Link, LoseDirectory
from buscheck.engine.profile import Check, rules_in, scripted
from buscheck.engine.typed_steps import Record, parse, script
from busspec.agentbus import queue
from busspec.agentbus.queue import (
    bystanders,
    claiming,
    completing,
    layout,
    lifetime,
    locks,
    message,
    names,
    quarantine,
    recovery,
    registry,
    sending,
    states,
    waiting,
)
from busspec.agentbus.queue.claiming import Wait
from busspec.agentbus.queue.lifetime import Clean, Init, Restart
from busspec.agentbus.queue.recovery import Recover
from busspec.agentbus.queue.registry import AgentAdd
from busspec.agentbus.queue.sending import Send
from busspec.agentbus.queue.states import State, Status
from busspec.rules import Rule

SEND, WAIT, COMPLETE, RECOVER, STATUS = Send(), Wait(), Complete(), Recover(), Status()
KEYED, BRIEFLY, PATIENTLY = Send(dedupe_key="task:1:round:1"), Wait(lease_seconds=0.001), Recover(None, 3600)
ERROR, IDLE, ADD_THIRD = State("ERROR"), State("IDLE"), AgentAdd("third", "third")
AS_PLANNER, TO_PLANNER = Wait("codex"), Send("antigravity", "codex")
GOOD_FORMS, BAD_FORMS = list(FORMS)[:5], list(FORMS)[5:]
FORGERY = "x\nforged: yes"
WORK = [SEND, SEND, SEND, SEND, BRIEFLY]
"""Leaves something to claim and something to recover."""

CHECKS: list[Check] = []


def scenario(name: str, rules: Sequence[Rule], *trials: Iterable[Record], kind: str = "model") -> None:
    CHECKS.append(scripted(f"queue.{kind}.{name}", QueueDriver, rules, *(script(*each) for each in trials)))


scenario(
    "setup",
    [lifetime.CREATED, lifetime.IDEMPOTENT, lifetime.EXCLUDED, bystanders.STRANGERS, lifetime.REPAIRED],
    [
        LoseDirectory("inbox/antigravity/new", "send"),
        LoseDirectory("inbox/antigravity/processing", "wait"),
        LoseDirectory("tmp", "state"),
        *(SaveStranger(f"inbox/antigravity/{stage}/notes.txt") for stage in ("new", "processing")),
        *[SEND, ADD_THIRD, Init(), WAIT, WAIT, RECOVER, STATUS],
    ],
)
scenario(
    "lifecycle",
    [
        *[
            sending.PUBLISHED,
            sending.NAME,
            sending.UNIQUE_ID,
            claiming.MOVES,
            claiming.LEASED,
            claiming.EMPTY,
        ],
        *[completing.COMPLETES, completing.UNLEASES, completing.IDEMPOTENT, states.COUNTS],
        *[bystanders.KEPT, bystanders.PLAIN, bystanders.RELEASED],
    ],
    [
        WAIT,
        SEND,
        SEND,
        TO_PLANNER,
        WAIT,
        STATUS,
        COMPLETE,
        COMPLETE,
        WAIT,
        WAIT,
        AS_PLANNER,
        COMPLETE,
        STATUS,
    ],
)
scenario(
    "order",
    [claiming.OLDEST, claiming.AS_SENT],
    [*(Save(age_seconds=age) for age in (20, 30, 10)), SEND, WAIT, WAIT, WAIT],
    [Save(age_seconds=-60), SEND, WAIT],
)
scenario(
    "format",
    [message.HEADER, message.BODY, message.YAML],
    [
        Send(subject='a "b": \\c', body=" é\r\n\n", related_commit="0123456", dedupe_key="1:30"),
        # JSON lets these stand in a string, but YAML forbids the first and folds the others.
        *(Send(subject=f"a {char} b") for char in "\x7f\x85\u2028"),
    ],
)
scenario(
    "line-breaks",
    [message.ONE_LINE],
    [
        *(Send(**{name: FORGERY}) for name in ("subject", "type", "dedupe_key", "related_commit")),
        *(Send(subject=subject) for subject in ("x\n---\ny", "x\rforged: yes")),
    ],
)
scenario(
    "long-type",
    [names.DELIVERABLE],
    *([Send(type="T" * length), BRIEFLY, RECOVER, WAIT, COMPLETE] for length in (205, 215)),
)
scenario(
    "same-name",
    [names.NO_OVERWRITE],
    [Save(), WAIT, Save(namesake=True), WAIT],
    [Save(), WAIT, COMPLETE, Save(namesake=True), WAIT, COMPLETE],
    [Save(form=BAD_FORMS[1]), WAIT, Save(form=BAD_FORMS[1], namesake=True), WAIT],
)
scenario(
    "peer-messages",
    [message.READ, message.CRLF, message.ANY_NAME],
    [
        *(each for form in GOOD_FORMS for each in (Save(form=form), WAIT)),
        # The second leaves room for `.lease.json`, but not for a mark as well.
        *[Save(name="note.md"), WAIT, Save(name=f"{'n' * 237}.md"), WAIT],
    ],
    # The longest name that a file can have leaves room for neither.
    [Save(name=f"{'n' * 252}.md"), WAIT, COMPLETE],
)
scenario(
    "quarantine",
    [quarantine.UNPARSABLE, quarantine.INVALID, quarantine.EXPLAINED, quarantine.GOES_ON],
    [*(each for form in BAD_FORMS for each in (Save(form=form, age_seconds=5), SEND, WAIT)), WAIT, STATUS],
)
scenario(
    "not-claims",
    [completing.CLAIMED_ONLY, completing.FENCED],
    [SEND, SEND, WAIT, *(CompleteOther(what) for what in ("waiting", "lease", "missing", "outside"))],
    [SEND, BRIEFLY, RECOVER, COMPLETE, WAIT, Complete(1), COMPLETE],
)
scenario("endless-lease", [claiming.LEASE_RANGE], [SEND, Wait(lease_seconds=1e15)])
scenario(
    "dedupe",
    [sending.ONCE, sending.RECORD],
    [KEYED, KEYED, WAIT, KEYED, COMPLETE, KEYED._replace(type="STOP", body="Other."), Restart(), KEYED],
    [KEYED, BRIEFLY, RECOVER, KEYED, WAIT, COMPLETE, KEYED],
    [Save(dedupe_key=KEYED.dedupe_key), KEYED],
)
scenario("lost-record", [sending.REBUILT], [KEYED, DamageDedupe(), KEYED])
scenario(
    "dedupe-scope",
    [sending.SCOPE],
    [
        *(Send(dedupe_key=key) for key in ("k1", "K1", "k10", "k")),
        *[Send(to="codex", dedupe_key="k1"), Send(from_="antigravity", dedupe_key="k1")],
    ],
)
scenario(
    "recovery",
    [recovery.EXPIRED, recovery.PROMPT, recovery.LIVE, recovery.UNLEASES, recovery.REPORTED],
    [SEND, SEND, WAIT, BRIEFLY, RECOVER, BRIEFLY, PATIENTLY, PassTime(3590), RECOVER],
    [SEND, WAIT, PassTime(3600), RECOVER, WAIT, EditLease(ends_in_seconds=-0.002), RECOVER],
)
scenario(
    "recovery-scope",
    [recovery.SCOPE],
    [SEND, TO_PLANNER, BRIEFLY, Wait("codex", 0.001), Recover("codex"), RECOVER],
)
scenario(
    "lost-lease",
    [recovery.UNLEASED, recovery.PATIENT],
    [SEND, WAIT, EditLease(), PATIENTLY, RECOVER, WAIT, EditLease(""), PATIENTLY, RECOVER],
)
scenario("repeated-recovery", [names.REPEATABLE], [SEND, Churn(30), WAIT, COMPLETE])
scenario(
    "live-locks",
    [locks.LIVE],
    [*WORK, Contend("alive", "wait")],
    *([*WORK, Contend("alive", then, 99)] for then in ("wait", "recover", "keyed send", "agent-add")),
    [*WORK, Contend("alive", "recover", 99, unrelated=True)],
)
scenario(
    "young-locks",
    [locks.YOUNG],
    [
        *[*WORK, Contend("blank", "wait"), Contend("remote", "wait", 20), Contend("torn", "keyed send")],
        *[Contend("blank", "agent-add"), Contend("remote", "recover")],
    ],
)
scenario(
    "stale-locks",
    [locks.STALE],
    [
        *[*WORK, Contend("dead", "wait", 32), Contend("blank", "keyed send", 32)],
        *[Contend("remote", "agent-add", 32), Contend("torn", "recover", 32)],
    ],
)
scenario("dead-lock", [locks.NO_OBSTACLE], [SEND, BRIEFLY, Contend("dead", "recover", 2)])
scenario(
    "blocked-wait",
    [waiting.WAKES, waiting.LAST_LOOK, waiting.INNOCENT],
    *([Interrupt(event)] for event in ("message", "late message", "damage")),
)
scenario(
    "failed-agent",
    [states.ERROR_ENDS_WAIT, states.UNAFFECTED],
    [ERROR, AS_PLANNER, TO_PLANNER, AS_PLANNER, SaveState("STOPPED"), AS_PLANNER],
    [State("ERROR", "codex"), SEND, WAIT],
    [Interrupt("error", "codex")],
    [
        *[ADD_THIRD, ERROR, Wait("third")],
        EditConfig(change={"workflow": {**registry.DEFAULT["workflow"], "reviewer": "third"}}),
        *[Wait("third"), AS_PLANNER],
    ],
)
scenario(
    "states",
    [states.APPENDED, bystanders.APPEND_ONLY, states.KNOWN, states.CURRENT, states.LAST_WINS],
    [
        *(State(state, details=f'"{state}"\né') for state in states.STATES),
        *[STATUS, State("BUSY"), SaveState("WAITING"), STATUS],
    ],
    [SaveState("ERROR", ahead_seconds=60), IDLE, STATUS],
)
scenario("damaged-state", [states.SKIPS_DAMAGE], [IDLE, SaveState(text="{"), SaveState(text="{"), STATUS])
scenario("bad-id", [registry.AGENT_ID], [AgentAdd("../up", "run")])
scenario(
    "unknown-agent",
    [registry.KNOWN],
    [
        *[Send(to="nobody"), Send(from_="nobody"), Send(to="../inbox/codex")],
        *[Wait("nobody"), Recover("nobody"), State("IDLE", "nobody")],
    ],
)
scenario(
    "registry",
    [registry.ADDED, registry.UNIQUE, registry.EXTRA_KEYS, registry.NO_COMMAND, registry.READ],
    [
        EditConfig(change={"owner": "me"}, first_agent={"colour": "blue"}),
        *[SEND, AgentAdd("third", "my agent", ["-x", "{prompt}"]), AgentAdd("third", "other")],
        *[AgentAdd("fourth"), Send(to="third"), Wait("third")],
    ],
)
scenario(
    "damaged-registry",
    [registry.KEPT, registry.DAMAGED],
    [SEND, *(EditConfig("{", then=then) for then in ("init", "send", "wait", "agent-add"))],
)
scenario(
    "restart", [lifetime.SURVIVES], [SEND, SEND, SEND, WAIT, COMPLETE, WAIT, IDLE, Restart(), COMPLETE, WAIT]
)
LINKED = [
    Link("inbox/antigravity/new", "send"),
    Link("inbox/antigravity/processing", "wait"),
    Link("inbox/antigravity/processed", "complete"),
    Link("inbox", "clean"),
    Link("state", "state"),
    Link("dedupe", "keyed send"),
    Link("", "send"),
]
scenario("linked-directories", [bystanders.CONTAINED], *([SEND, SEND, WAIT, each] for each in LINKED))
scenario("linked-messages", quarantine.LINK_RULES, *([Save(form=form), WAIT] for form in LINKS))
scenario(
    "clean",
    [lifetime.CLEAN_CONFIRMED, lifetime.CLEAN_REMOVES, lifetime.CLEAN_DAMAGED],
    [
        *[KEYED, Save(form="a symbolic link"), IDLE],
        *map(Clean, ("", "yes", "delete_agent_bus", "DELETE_AGENT_BUS2")),
        *[Clean(layout.CONFIRMATION), KEYED, Clean(layout.CONFIRMATION, damaged=True)],
    ],
)

# The vectors.

Case = dict[str, Any]


def vectors(name: str, trial: Callable[[Case], list[Record]], *, in_one_trial: bool = False) -> None:
    """Cases that leave the bus fit for the next share a trial, which spares a slow target its `init`."""
    cases = [case for case in busvectors.load(f"queue/{name}")["cases"] if case.get("played", True)]
    trials = [trial(case) for case in cases]
    aimed = [rule for rule in rules_in(queue) if any(case["rule"] == rule.id for case in cases)]
    joined = [[step for steps in trials for step in steps]]
    scenario(name, aimed, *(joined if in_one_trial else trials), kind="vectors")


def _text(case: Case) -> str:
    return str(case["text"]) if "text" in case else json.dumps(case["value"])


def _lease(case: Case) -> list[Record]:
    # A patient recovery may take an expired claim already, and then its own rule would go unjudged.
    patiently = [] if case["rule"] == recovery.EXPIRED.id else [PATIENTLY]
    return [SEND, WAIT, EditLease(_text(case)), *patiently, RECOVER]


vectors("config", lambda case: [EditConfig(_text(case))])
vectors("agent-id", lambda case: [AgentAdd(case["agent"], "run")], in_one_trial=True)
vectors("send", lambda case: [parse({"op": "send", **case["request"]}, [Send])], in_one_trial=True)
vectors("message", lambda case: [Save(text=case["text"]), WAIT], in_one_trial=True)
vectors("lease", _lease)
vectors("dedupe", lambda case: [KEYED, DamageDedupe(_text(case)), KEYED])
vectors("state", lambda case: [IDLE, SaveState(text=_text(case)), STATUS])
