"""Fixed trials. Between them they put every rule to the test, whatever the seed and the budget."""

from collections.abc import Sequence

from buscheck.agentbus.queue.peer import FORMS
from buscheck.engine.outcome import Step
from busspec.agentbus.queue import claiming, layout, locks, message, recovery, registry, sending, states
from busspec.rules import Rule


def step(op: str, **fields: object) -> Step:
    return {"op": op, **{name.removesuffix("_"): value for name, value in fields.items()}}


SEND, WAIT, COMPLETE, RECOVER, STATUS = (step(op) for op in ("send", "wait", "complete", "recover", "status"))
KEYED = step("send", dedupe_key="task:1:round:1")
BRIEFLY = step("wait", lease_seconds=0.001)
PATIENTLY = step("recover", stale_after_seconds=3600)
ERROR, IDLE = step("state", state="ERROR"), step("state", state="IDLE")
AS_PLANNER = step("wait", agent="codex")
TO_PLANNER = step("send", from_="antigravity", to="codex")
GOOD_FORMS, BAD_FORMS = list(FORMS)[:5], list(FORMS)[5:]
FORGERY = "x\nforged: yes"
WORK = [SEND, SEND, SEND, SEND, BRIEFLY]
"""Leaves something to claim and something to recover."""

Scenario = tuple[Sequence[Rule], Sequence[Sequence[Step]]]

SCENARIOS: dict[str, Scenario] = {
    "setup": (
        [layout.CREATED, layout.IDEMPOTENT, layout.EXCLUDED, layout.STRANGERS, layout.REPAIRED],
        [
            [
                step("lose-directory", directory="inbox/antigravity/new", then="send"),
                step("lose-directory", directory="inbox/antigravity/processing", then="wait"),
                step("lose-directory", directory="tmp", then="state"),
                step("save-stranger", path="inbox/antigravity/new/notes.txt"),
                step("save-stranger", path="inbox/antigravity/processing/notes.txt"),
                *[
                    SEND,
                    step("agent-add", agent="third", command="third"),
                    step("init"),
                    WAIT,
                    WAIT,
                    RECOVER,
                    STATUS,
                ],
            ]
        ],
    ),
    "lifecycle": (
        [
            *[sending.PUBLISHED, sending.NAME, message.UNIQUE_ID, layout.KEPT, layout.PLAIN, locks.RELEASED],
            *[claiming.MOVES, claiming.LEASED, claiming.EMPTY, states.COUNTS],
            *[claiming.COMPLETES, claiming.UNLEASES, claiming.IDEMPOTENT],
        ],
        [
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
            ]
        ],
    ),
    "order": (
        [claiming.OLDEST, claiming.AS_SENT],
        [
            [
                step("save", age_seconds=20),
                step("save", age_seconds=30),
                step("save", age_seconds=10),
                SEND,
                *[WAIT] * 3,
            ],
            [step("save", age_seconds=-60), SEND, WAIT],
        ],
    ),
    "format": (
        [message.HEADER, message.BODY, message.YAML],
        [
            [
                step(
                    "send", subject='a "b": \\c', body=" é\r\n\n", related_commit="0123456", dedupe_key="1:30"
                ),
                # JSON lets these stand in a string, but YAML forbids the first and folds the others.
                *(step("send", subject=f"a {char} b") for char in "\x7f\x85\u2028"),
            ]
        ],
    ),
    "line-breaks": (
        [message.ONE_LINE],
        [
            [
                *(
                    step("send", **{name: FORGERY})
                    for name in ("subject", "type", "dedupe_key", "related_commit")
                ),
                *(step("send", subject=subject) for subject in ("x\n---\ny", "x\rforged: yes")),
            ]
        ],
    ),
    "long-type": (
        [sending.DELIVERABLE],
        [[step("send", type="T" * length), BRIEFLY, RECOVER, WAIT, COMPLETE] for length in (205, 215)],
    ),
    "same-name": (
        [claiming.NO_OVERWRITE],
        [
            [step("save"), WAIT, step("save", namesake=True), WAIT],
            [step("save"), WAIT, COMPLETE, step("save", namesake=True), WAIT, COMPLETE],
            [step("save", form=BAD_FORMS[1]), WAIT, step("save", form=BAD_FORMS[1], namesake=True), WAIT],
        ],
    ),
    "peer-messages": (
        [message.READ, message.CRLF, message.ANY_NAME],
        [
            [
                *(each for form in GOOD_FORMS for each in (step("save", form=form), WAIT)),
                step("save", name="note.md"),
                WAIT,
                # This one leaves room for `.lease.json`, but not for a mark as well.
                step("save", name=f"{'n' * 237}.md"),
                WAIT,
            ],
            # The longest name that a file can have leaves room for neither.
            [step("save", name=f"{'n' * 252}.md"), WAIT, COMPLETE],
        ],
    ),
    "quarantine": (
        [claiming.UNPARSABLE, claiming.INVALID, claiming.EXPLAINED, claiming.GOES_ON],
        [
            [each for form in BAD_FORMS for each in (step("save", form=form, age_seconds=5), SEND, WAIT)]
            + [WAIT, STATUS]
        ],
    ),
    "not-claims": (
        [claiming.CLAIMED_ONLY, claiming.FENCED],
        [
            [
                SEND,
                SEND,
                WAIT,
                *(step("complete-other", what=what) for what in ("waiting", "lease", "missing", "outside")),
            ],
            [SEND, BRIEFLY, RECOVER, COMPLETE, WAIT, step("complete", pick=1), COMPLETE],
        ],
    ),
    "endless-lease": ([claiming.LEASE_RANGE], [[SEND, step("wait", lease_seconds=1e15)]]),
    "dedupe": (
        [sending.ONCE, sending.RECORD],
        [
            [
                KEYED,
                KEYED,
                WAIT,
                KEYED,
                COMPLETE,
                {**KEYED, "type": "STOP", "body": "Other."},
                step("restart"),
                KEYED,
            ],
            [KEYED, BRIEFLY, RECOVER, KEYED, WAIT, COMPLETE, KEYED],
            [step("save", dedupe_key=KEYED["dedupe_key"]), KEYED],
        ],
    ),
    "lost-record": ([sending.REBUILT], [[KEYED, step("damage-dedupe"), KEYED]]),
    "dedupe-scope": (
        [sending.SCOPE],
        [
            [
                *(step("send", dedupe_key=key) for key in ("k1", "K1", "k10", "k")),
                step("send", dedupe_key="k1", to="codex"),
                step("send", dedupe_key="k1", from_="antigravity"),
            ]
        ],
    ),
    "recovery": (
        [recovery.EXPIRED, recovery.PROMPT, recovery.LIVE, recovery.UNLEASES, recovery.REPORTED],
        [
            [
                SEND,
                SEND,
                WAIT,
                BRIEFLY,
                RECOVER,
                BRIEFLY,
                PATIENTLY,
                step("pass-time", seconds=3590),
                RECOVER,
            ],
            [
                SEND,
                WAIT,
                step("pass-time", seconds=3600),
                RECOVER,
                WAIT,
                step("edit-lease", ends_in_seconds=-0.002),
                RECOVER,
            ],
        ],
    ),
    "recovery-scope": (
        [recovery.SCOPE],
        [[SEND, TO_PLANNER, BRIEFLY, {**BRIEFLY, "agent": "codex"}, step("recover", agent="codex"), RECOVER]],
    ),
    "lost-lease": (
        [recovery.UNLEASED, recovery.PATIENT],
        [
            [
                SEND,
                WAIT,
                step("edit-lease"),
                PATIENTLY,
                RECOVER,
                WAIT,
                step("edit-lease", text=""),
                PATIENTLY,
                RECOVER,
            ]
        ],
    ),
    "repeated-recovery": ([recovery.REPEATABLE], [[SEND, step("churn", times=30), WAIT, COMPLETE]]),
    "live-locks": (
        [locks.LIVE],
        [
            [*WORK, step("contend", owner="alive", age_seconds=age, then=then)]
            for then, age in (
                ("wait", 0),
                ("wait", 99),
                ("recover", 99),
                ("keyed send", 99),
                ("agent-add", 99),
            )
        ]
        + [[*WORK, step("contend", owner="alive", age_seconds=99, then="recover", unrelated=True)]],
    ),
    "young-locks": (
        [locks.YOUNG],
        [
            [
                *WORK,
                step("contend", owner="blank", then="wait"),
                step("contend", owner="remote", age_seconds=20, then="wait"),
                step("contend", owner="torn", then="keyed send"),
                step("contend", owner="blank", then="agent-add"),
                step("contend", owner="remote", then="recover"),
            ]
        ],
    ),
    "stale-locks": (
        [locks.STALE],
        [
            [
                *WORK,
                step("contend", owner="dead", age_seconds=32, then="wait"),
                step("contend", owner="blank", age_seconds=32, then="keyed send"),
                step("contend", owner="remote", age_seconds=32, then="agent-add"),
                step("contend", owner="torn", age_seconds=32, then="recover"),
            ]
        ],
    ),
    "dead-lock": (
        [locks.NO_OBSTACLE],
        [[SEND, BRIEFLY, step("contend", owner="dead", age_seconds=2, then="recover")]],
    ),
    "blocked-wait": (
        [claiming.WAKES, claiming.LAST_LOOK, claiming.INNOCENT],
        [[step("interrupt", event=event)] for event in ("message", "late message", "damage")],
    ),
    "failed-agent": (
        [states.ERROR_ENDS_WAIT, states.UNAFFECTED],
        [
            [ERROR, AS_PLANNER, TO_PLANNER, AS_PLANNER, step("save-state", state="STOPPED"), AS_PLANNER],
            [step("state", agent="codex", state="ERROR"), SEND, WAIT],
            [step("interrupt", agent="codex", event="error")],
            [
                step("agent-add", agent="third", command="third"),
                *[ERROR, step("wait", agent="third")],
                step(
                    "edit-config", change={"workflow": {**registry.DEFAULT["workflow"], "reviewer": "third"}}
                ),
                *[step("wait", agent="third"), AS_PLANNER],
            ],
        ],
    ),
    "states": (
        [states.APPENDED, states.APPEND_ONLY, states.KNOWN, states.CURRENT, states.LAST_WINS],
        [
            [
                *(step("state", state=state, details=f'"{state}"\né') for state in states.STATES),
                *[STATUS, step("state", state="BUSY"), step("save-state", state="WAITING"), STATUS],
            ],
            [step("save-state", state="ERROR", ahead_seconds=60), IDLE, STATUS],
        ],
    ),
    "damaged-state": ([states.SKIPS_DAMAGE], [[IDLE, *[step("save-state", text="{")] * 2, STATUS]]),
    "bad-id": ([registry.AGENT_ID], [[step("agent-add", agent="../up", command="run")]]),
    "unknown-agent": (
        [registry.KNOWN],
        [
            [
                step("send", to="nobody"),
                step("send", from_="nobody"),
                step("send", to="../inbox/codex"),
                *({**each, "agent": "nobody"} for each in (WAIT, RECOVER, IDLE)),
            ]
        ],
    ),
    "registry": (
        [registry.ADDED, registry.UNIQUE, registry.EXTRA_KEYS, registry.NO_COMMAND, registry.READ],
        [
            [
                step("edit-config", change={"owner": "me"}, first_agent={"colour": "blue"}),
                *[SEND, step("agent-add", agent="third", command="my agent", args=["-x", "{prompt}"])],
                *[step("agent-add", agent="third", command="other"), step("agent-add", agent="fourth")],
                *[step("send", to="third"), step("wait", agent="third")],
            ]
        ],
    ),
    "damaged-registry": (
        [registry.KEPT, registry.DAMAGED],
        [
            [
                SEND,
                *(step("edit-config", text="{", then=then) for then in ("init", "send", "wait", "agent-add")),
            ]
        ],
    ),
    "restart": (
        [layout.SURVIVES],
        [[SEND, SEND, SEND, WAIT, COMPLETE, WAIT, IDLE, step("restart"), COMPLETE, WAIT]],
    ),
    "linked-directories": (
        [layout.CONTAINED],
        [
            [SEND, SEND, WAIT, step("link", directory=directory, then=then)]
            for directory, then in (
                ("inbox/antigravity/new", "send"),
                ("inbox/antigravity/processing", "wait"),
                ("inbox/antigravity/processed", "complete"),
                ("inbox", "clean"),
                ("state", "state"),
                ("dedupe", "keyed send"),
                ("", "send"),
            )
        ],
    ),
    "linked-messages": (
        [layout.NO_SYMLINK, layout.NO_HARD_LINK],
        [[step("save", form=form), WAIT] for form in ("a symbolic link", "a hard link")],
    ),
    "clean": (
        [layout.CLEAN_CONFIRMED, layout.CLEAN_REMOVES, layout.CLEAN_DAMAGED],
        [
            [
                *[KEYED, step("save", form="a symbolic link"), IDLE],
                *(
                    step("clean", confirm=words)
                    for words in ("", "yes", "delete_agent_bus", "DELETE_AGENT_BUS2")
                ),
                *[step("clean", confirm=layout.CONFIRMATION), KEYED],
                step("clean", confirm=layout.CONFIRMATION, damaged=True),
            ]
        ],
    ),
}
