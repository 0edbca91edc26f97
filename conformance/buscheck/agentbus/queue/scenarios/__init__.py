"""Fixed trials. With the vectors, they put every rule to the test, whatever the seed."""

import json
from typing import get_args

from buscheck.agentbus import dialects, texts
from buscheck.agentbus.queue.driver import QueueDriver
from buscheck.agentbus.queue.driver.locking import Contend, Outlast, Overtake
from buscheck.agentbus.queue.driver.mail import Churn, Complete, CompleteOther, SendLong
from buscheck.agentbus.queue.driver.peer import (
    BAD_FORMS,
    GOOD_FORMS,
    IN_UTF_16,
    LINKS,
    WITH_AN_ID,
    DamageDedupe,
    EditLease,
    Flood,
    PassTime,
    Respell,
    Save,
    SaveAhead,
    SaveState,
    SaveStranger,
    SetClock,
)
from buscheck.agentbus.queue.driver.surroundings import (
    EditConfig,
    Interrupt,
    Link,
    LoseDirectory,
    OmitFromConfig,
)
from buscheck.agentbus.queue.scenarios import vectors
from buscheck.engine.profile import Scenarios
from buscheck.engine.typed_steps import script
from busspec.agentbus import queue
from busspec.agentbus.queue import (
    durations,
    layout,
    registry,
    states,
)
from busspec.agentbus.queue.claiming import Wait
from busspec.agentbus.queue.lifetime import Clean, Init, Restart
from busspec.agentbus.queue.recovery import Recover
from busspec.agentbus.queue.registry import AgentAdd
from busspec.agentbus.queue.sending import Send
from busspec.agentbus.queue.states import State, Status

SEND, WAIT, COMPLETE, RECOVER, STATUS = Send(), Wait(), Complete(), Recover(), Status()
KEYED, BRIEFLY, PATIENTLY = Send(dedupe_key="task:1:round:1"), Wait(lease_seconds=0.001), Recover(None, 3600)
ERROR, IDLE, ADD_THIRD = State("ERROR"), State("IDLE"), AgentAdd("third", "third")
AS_PLANNER, TO_PLANNER = Wait("codex"), Send("antigravity", "codex")
DATES = ("2031-01-02T03:04:05.000Z", "2035-12-31T12:59:59.900Z", "2040-02-29T23:00:00.010Z")
DAY = 86_400
NAME = "20200101000000000-note.md"
SLOW = 1.5
"""Seconds. More than the slack that the spec allows a time."""
FORGERY = "x\nforged: yes"
WORK = [SEND, SEND, SEND, SEND, BRIEFLY]
"""Leaves something to claim and something to recover."""

CHECKS = Scenarios(queue, QueueDriver)
CHECKS.play(
    "setup",
    "layout.strangers setup.*",
    [
        LoseDirectory("inbox/antigravity/new", "send"),
        LoseDirectory("inbox/antigravity/processing", "wait"),
        LoseDirectory("tmp", "state"),
        *(SaveStranger(f"inbox/antigravity/{stage}/notes.txt") for stage in ("new", "processing")),
        *[SEND, ADD_THIRD, Init(), WAIT, WAIT, RECOVER, STATUS],
    ],
)
CHECKS.play(
    "lifecycle",
    "claim.empty claim.lease claim.moves complete.idempotent complete.lease complete.moves link.plain"
    " lock.released message.id message.kept message.name send.publishes status.counts",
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
CHECKS.play(
    "order",
    "claim.as-sent claim.oldest",
    [*(Save(age_seconds=age, copied=True) for age in (20, 30, 10)), SEND, WAIT, WAIT, WAIT],
    [Save(age_seconds=-60), SEND, WAIT],
    [Save(age_seconds=9), Send("antigravity", type="STOP"), Send(type="ANSWER"), WAIT],
)
CHECKS.play(
    "format",
    "message.body message.header message.yaml",
    [
        Send(subject='a "b": \\c', body=" é\r\n\n", related_commit="0123456", dedupe_key="1:30"),
        # JSON lets these stand in a string, but YAML forbids the first and folds the others.
        *(Send(subject=f"a {char} b") for char in "\x7f\x85\u2028"),
    ],
)
CHECKS.play(
    "line-breaks",
    "message.one-line",
    [
        *(Send(**{name: FORGERY}) for name in ("subject", "type", "dedupe_key", "related_commit")),
        *(Send(subject=subject) for subject in ("x\n---\ny", "x\rforged: yes")),
    ],
)
CHECKS.play(
    "long-type",
    "send.deliverable",
    *([Send(type="T" * length), BRIEFLY, RECOVER, WAIT, COMPLETE] for length in (205, 215)),
)
CHECKS.play(
    "same-name",
    "claim.same-name",
    [Save(), WAIT, Save(namesake=True), WAIT],
    [Save(), WAIT, COMPLETE, Save(namesake=True), WAIT, COMPLETE],
    [Save(form=BAD_FORMS[1]), WAIT, Save(form=BAD_FORMS[1], namesake=True), WAIT],
)
CHECKS.play(
    "peer-messages",
    "message.any-name message.crlf message.read",
    [
        *(each for form in GOOD_FORMS for each in (Save(form=form), WAIT)),
        # The second leaves room for `.lease.json`, but not for a mark as well.
        *[Save(name="note.md"), WAIT, Save(name=f"{'n' * 237}.md"), WAIT],
    ],
    # The longest name that a file can have leaves room for neither.
    [Save(name=f"{'n' * 252}.md"), WAIT, COMPLETE],
)
CHECKS.play(
    "quarantine",
    "quarantine.explained quarantine.goes-on quarantine.invalid quarantine.unparsable",
    [*(each for form in BAD_FORMS for each in (Save(form=form, age_seconds=5), SEND, WAIT)), WAIT, STATUS],
    [*(Save("codex", form, 5) for form in BAD_FORMS[1:3]), TO_PLANNER, SEND, AS_PLANNER],
)
CHECKS.play("encoding", "quarantine.encoding", [Save(form=IN_UTF_16, age_seconds=5), SEND, WAIT])
CHECKS.play(
    "not-claims",
    "complete.claimed-only complete.fenced",
    [
        *[Save(form=BAD_FORMS[1], age_seconds=5), SEND, SEND, WAIT],
        *(CompleteOther(what) for what in get_args(CompleteOther.__annotations__["what"])),
    ],
    [SEND, BRIEFLY, RECOVER, COMPLETE, WAIT, Complete(1), COMPLETE],
)
CHECKS.play("endless-lease", "claim.endless-lease", [SEND, Wait(lease_seconds=1e15)])
CHECKS.play(
    "dedupe",
    "dedupe.once dedupe.record",
    [KEYED, KEYED, WAIT, KEYED, COMPLETE, KEYED._replace(type="STOP", body="Other."), Restart(), KEYED],
    [KEYED, BRIEFLY, RECOVER, KEYED, WAIT, COMPLETE, KEYED],
    [Save(dedupe_key=KEYED.dedupe_key), KEYED, KEYED._replace(subject="Other", related_commit="0123456")],
    [Save(form=WITH_AN_ID[0], dedupe_key=KEYED.dedupe_key), KEYED, WAIT, KEYED, KEYED],
    # A peer's name need have no part of the id in it.
    [Save(dedupe_key=KEYED.dedupe_key, name=NAME), *[KEYED, BRIEFLY, RECOVER] * 2, KEYED],
)
CHECKS.play("lost-record", "dedupe.rebuilt", [KEYED, DamageDedupe(), KEYED])
CHECKS.play(
    "dedupe-scope",
    "dedupe.scope",
    [
        *(Send(dedupe_key=key) for key in ("k1", "K1", "k10", "k")),
        *[Send(to="codex", dedupe_key="k1"), Send(from_="antigravity", dedupe_key="k1")],
    ],
)
CHECKS.play(
    "recovery",
    "recover.expired recover.lease recover.live recover.prompt recover.reported",
    [SEND, SEND, WAIT, BRIEFLY, RECOVER, BRIEFLY, PATIENTLY, PassTime(3590), RECOVER],
    [SEND, WAIT, PassTime(3600), RECOVER, WAIT, EditLease(ends_in_seconds=-0.002), RECOVER],
)
CHECKS.play(
    "recovery-scope",
    "recover.scope",
    [SEND, TO_PLANNER, BRIEFLY, Wait("codex", 0.001), Recover("codex"), RECOVER],
)
CHECKS.play(
    "lost-lease",
    "recover.patient recover.unleased",
    [SEND, WAIT, EditLease(), PATIENTLY, RECOVER, WAIT, EditLease(""), PATIENTLY, RECOVER],
)
CHECKS.play("repeated-recovery", "recover.repeatable", [SEND, Churn(11, growing=True), WAIT, COMPLETE])
CHECKS.play(
    "live-locks",
    "lock.live",
    [*WORK, Contend("alive", "wait")],
    *([*WORK, Contend("alive", then, 99)] for then in ("wait", "recover", "keyed send", "agent-add")),
    [*WORK, Contend("alive", "recover", 99, unrelated=True)],
)
CHECKS.play(
    "young-locks",
    "lock.young",
    [
        *[*WORK, Contend("blank", "wait"), Contend("remote", "wait", 20), Contend("torn", "keyed send")],
        *[Contend("blank", "agent-add"), Contend("remote", "recover")],
    ],
)
CHECKS.play(
    "stale-locks",
    "lock.stale",
    [
        *[*WORK, Contend("dead", "wait", 32), Contend("blank", "keyed send", 32)],
        *[Contend("remote", "agent-add", 32), Contend("torn", "recover", 32)],
    ],
)
CHECKS.play("dead-lock", "lock.dead", [SEND, BRIEFLY, Contend("dead", "recover", 2)])
CHECKS.play("stopped-owner", "lock.live", [SEND, Contend("stopped", "wait")])
CHECKS.play("zombie-owner", "lock.zombie", [SEND, Contend("zombie", "wait", 32)])
CHECKS.play("reused-pid", "lock.reused-pid", [SEND, Contend("replaced", "wait", DAY)])
CHECKS.play("future-lock", "lock.future", [SEND, Contend("blank", "wait", -DAY)])
# A target that gives up on a lock does so after ten seconds, which the quick budget cannot spare.
CHECKS.explore(
    "locked-inbox",
    "wait.locked",
    lambda explorer: explorer.play(script(SEND, Outlast(explorer.budget(0, 11, 11)))),
)
CHECKS.play(
    "blocked-wait",
    "quarantine.innocent wait.last-look wait.wakes",
    *([Interrupt(event)] for event in ("message", "late message", "damage")),
)
CHECKS.play(
    "failed-agent",
    "wait.error wait.unaffected",
    [ERROR, AS_PLANNER, TO_PLANNER, AS_PLANNER, SaveState("STOPPED"), AS_PLANNER, ERROR, AS_PLANNER],
    [State("ERROR", "codex"), SEND, WAIT],
    [Interrupt("error", "codex", spare_seconds=10)],
    [
        *[ADD_THIRD, ERROR, Wait("third")],
        EditConfig(change={"workflow": {**registry.DEFAULT["workflow"], "reviewer": "third"}}),
        *[Wait("third"), AS_PLANNER],
        EditConfig(
            change={"workflow": {"planner": "antigravity", "implementer": "third", "reviewer": "codex"}}
        ),
        *[AS_PLANNER, IDLE, State("ERROR", "third"), AS_PLANNER, WAIT],
    ],
)
CHECKS.play(
    "states",
    "state.append-only state.appended state.current state.known state.last-wins",
    [
        *(State(state, details=f'"{state}"\né') for state in states.STATES),
        *[STATUS, State("BUSY"), SaveState("WAITING"), STATUS],
        *[State("IDLE", details="Again."), State("IDLE", details="Again."), IDLE, STATUS],
    ],
    [SaveState("ERROR", ahead_seconds=60), IDLE, STATUS],
)
CHECKS.play("damaged-state", "state.damaged", [IDLE, SaveState(text="{"), SaveState(text="{"), STATUS])
CHECKS.play("bad-id", "agent.id", [AgentAdd("../up", "run")])
CHECKS.play(
    "unknown-agent",
    "agent.known",
    [
        *[Send(to="nobody"), Send(from_="nobody"), Send(to="../inbox/codex")],
        *[Wait("nobody"), Recover("nobody"), State("IDLE", "nobody")],
    ],
)
CHECKS.play(
    "registry",
    "agent.added agent.command agent.unique config.extra-keys config.read",
    [
        EditConfig(change={"owner": "me"}, first_agent={"colour": "blue"}),
        *[SEND, AgentAdd("third", "my agent", ["-x", "{prompt}"]), AgentAdd("third", "other")],
        *[AgentAdd("fourth"), Send(to="third"), Wait("third")],
    ],
    [AgentAdd("fifth", "my agent", adapter="codex-cli"), AgentAdd("codex", "run", adapter="codex-cli")],
    # An agent that is struck from the registry leaves its directories, and finds its mail there if it comes back.
    [
        *[ADD_THIRD, Send(to="third"), EditConfig(json.dumps(registry.DEFAULT))],
        *[Send(to="third"), Send("third"), Wait("third"), Recover("third"), State("IDLE", "third")],
        *[ADD_THIRD, Wait("third")],
    ],
)
CHECKS.play(
    "damaged-registry",
    "config.damaged config.kept",
    [SEND, *(EditConfig("{", then=then) for then in ("init", "send", "wait", "agent-add"))],
)
CHECKS.play(
    "incomplete-registry",
    "config.kept",
    [
        *WORK,
        *(OmitFromConfig("workflow", then) for then in ("status", "send", "state", "recover", "wait")),
        *(OmitFromConfig(key, "init") for key in get_args(OmitFromConfig.__annotations__["key"])),
        *(OmitFromConfig(role, "wait") for role in registry.DEFAULT["workflow"]),
        OmitFromConfig("workflow", "complete"),
    ],
)
CHECKS.play(
    "restart",
    "restart.survives",
    [SEND, SEND, SEND, WAIT, COMPLETE, WAIT, IDLE, Restart(), RECOVER, SEND, COMPLETE, WAIT],
)
LINKED = [
    Link("inbox/antigravity/new", "send"),
    Link("inbox/antigravity/processing", "wait"),
    Link("inbox/antigravity/processed", "complete"),
    Link("inbox", "clean"),
    Link("state", "state"),
    Link("dedupe", "keyed send"),
    Link("", "send"),
    Link("inbox/antigravity", "send"),
    Link("quarantine", "clean"),
]
CHECKS.play(
    "linked-directories",
    "link.directory",
    *([SEND, SEND, WAIT, each] for each in LINKED),
    # A move writes at both of its ends.
    [
        SEND,
        SEND,
        WAIT,
        Link("inbox/antigravity/new", "wait"),
        Link("inbox/antigravity/processing", "complete"),
    ],
    [SEND, BRIEFLY, *(Link(f"inbox/antigravity/{stage}", "recover") for stage in ("new", "processing"))],
    [SEND, Link("quarantine/antigravity", "wait", bad_file=True), Link("state/antigravity", "state")],
)
CHECKS.play("linked-messages", "link.hard link.symbolic", *([Save(form=form), WAIT] for form in LINKS))
CHECKS.play(
    "clean",
    "clean.*",
    [
        *[KEYED, Save(form="a symbolic link"), IDLE],
        *map(Clean, ("", "yes", "delete_agent_bus", "DELETE_AGENT_BUS2")),
        *[Clean(layout.CONFIRMATION), KEYED, Clean(layout.CONFIRMATION, damaged=True)],
    ],
)

# The ways in which programs go wrong: by count, by size, on a later round, near a deadline, and in mid-request.

CHECKS.play(
    "counts",
    "claim.oldest status.counts state.current dedupe.once recover.expired agent.added",
    [Flood(1001), STATUS, SEND, WAIT, WAIT],
    [KEYED, WAIT, COMPLETE, Flood(1001, "processed"), KEYED, STATUS],
    [Flood(101, "processing"), STATUS, RECOVER, WAIT],
    [Flood(1001, "states"), STATUS, ERROR, AS_PLANNER, STATUS],
    [Flood(101, "agents"), ADD_THIRD, Send(to="peer-100"), Wait("peer-100", 0.001), RECOVER, STATUS],
)
CHECKS.play(
    "sizes",
    "message.body message.header state.appended dedupe.scope",
    [
        *(SendLong(70_000), WAIT, SendLong(1_100_000), WAIT, COMPLETE),
        *(Send(subject="😀" * 200), State("IDLE", details=texts.wide(9000)), STATUS),
        *(Send(dedupe_key=f"{'k' * 300}{end}", related_commit="a" * 64) for end in "010"),
    ],
)
CHECKS.play(
    "rounds",
    "dedupe.once complete.* recover.live recover.expired",
    [
        *(KEYED, BRIEFLY, RECOVER, BRIEFLY, RECOVER, KEYED, BRIEFLY, KEYED, RECOVER, KEYED),
        *(COMPLETE, WAIT, RECOVER, KEYED, COMPLETE, COMPLETE, KEYED, STATUS),
    ],
)
CHECKS.play(
    "taken-names",
    "complete.moves complete.lease recover.expired claim.moves claim.lease",
    [SEND, WAIT, SaveAhead("processed"), COMPLETE, SEND, SaveAhead("processed"), WAIT, COMPLETE],
    [SEND, BRIEFLY, SaveAhead("new"), RECOVER, WAIT, WAIT],
)
CHECKS.play(
    "long-names",
    "quarantine.goes-on quarantine.explained quarantine.unparsable",
    *(
        [Save(form=BAD_FORMS[1], name=f"20200101000000000-{end}.md"), SEND, WAIT]
        for end in ("n" * 224, "é" * 117)
    ),
)
CHECKS.play(
    "dialects",
    "message.read claim.oldest recover.live recover.expired state.current config.read dedupe.once lock.live",
    *(
        [
            *(Respell(dialect), EditConfig(change={"note": "é"}), SEND, Save(age_seconds=9, dedupe_key="k")),
            *(
                Send(dedupe_key="k"),
                Contend("alive", "wait", 99),
                Wait(lease_seconds=durations.DEFAULT_LEASE_SECONDS),
            ),
            *(step for left in (60, -1) for step in (EditLease(ends_in_seconds=left), RECOVER)),
            *(SaveState("ERROR"), STATUS, AS_PLANNER, IDLE, STATUS),
        ]
        for dialect in dialects.ODD
    ),
)
CHECKS.play(
    "alphabets",
    "message.body message.header message.yaml message.name agent.added state.appended",
    [
        *(Send(body=body) for body in (texts.ODD, "\ufeff\n\n a", "---\nid: x\n---\n")),
        *(Send(subject=subject) for subject in (texts.LINE, "'a' \\", '"a"', "null", "e\u0301 \uff21")),
        *(AgentAdd("third", "/a b/é $&", ["", " ", "a,b", '"', "{prompt}"]), AgentAdd("fourth", "run", [])),
        *(step for to in DATES for step in (SetClock(to), SEND, WAIT, State("IDLE", details=texts.ODD))),
    ],
)
CHECKS.play(
    "like-names",
    "recover.scope wait.unaffected agent.unique agent.known",
    [
        *(AgentAdd(agent, "run") for agent in ("anti", "antigravity-2")),
        *(step for agent in ("antigravity-2", "anti") for step in (Send(to=agent), Wait(agent, 0.001))),
        *(
            Recover("antigravity"),
            State("ERROR", "antigravity-2"),
            AS_PLANNER,
            Send(to="antigravity-"),
            STATUS,
        ),
        *(Send("code"), Wait("antigravity-"), Recover("ant"), State("IDLE", "codex-2"), Complete(1)),
        *(Send(to="antigravity-2"), Wait("antigravity-2", 0.001), SEND, BRIEFLY, Recover("anti")),
        *(State("ERROR", "anti"), AS_PLANNER, ERROR),
        *(step for agent in ("code", "codex-2") for step in (AgentAdd(agent, "run"), Wait(agent))),
    ],
    # One name in two inboxes, and a name that starts with it.
    [
        *(Save("codex", name=NAME), Save(name=NAME), Save(name=f"{NAME}.md"), AS_PLANNER, WAIT, WAIT),
        *(Complete(1), Complete(1), Complete(2), COMPLETE),
    ],
)
CHECKS.play(
    "deadlines",
    "recover.live recover.expired recover.unleased claim.lease lock.young lock.stale",
    [
        *(SEND, Wait(lease_seconds=30 * 86_400), RECOVER),
        *(step for left in (59, 0.9, 0.3, -0.3) for step in (EditLease(ends_in_seconds=left), RECOVER)),
        *(Wait(lease_seconds=2.5), PassTime(-3600), RECOVER, PassTime(3603), RECOVER),
    ],
    [SEND, WAIT, EditLease(), PassTime(59), Recover(None, 60), PassTime(1), Recover(None, 60)],
    [SEND, SEND, Contend("skewed", "wait", 27), Contend("skewed", "wait", 31)],
)
CHECKS.play(
    "overtaken",
    "dedupe.once claim.moves recover.live agent.added agent.unique wait.wakes",
    [*WORK, Overtake("recover"), Overtake("wait"), Overtake("keyed send")],
    [Overtake("agent-add"), Overtake("agent-add", same=False)],
    [Interrupt("new sender")],
)
CHECKS.play(
    "kept-waiting",
    "claim.lease",
    [SEND, WAIT, Interrupt("message", after_seconds=SLOW), SEND, SEND, Overtake("wait", after_seconds=SLOW)],
)

vectors.add_to(CHECKS)
