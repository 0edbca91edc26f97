"""The steps of generated trials, and how often each is drawn."""

from hypothesis import strategies as st

from buscheck.agentbus.queue.peer import FORMS, LINKS
from buscheck.agentbus.queue.scenarios import BRIEFLY, COMPLETE, RECOVER, WAIT
from buscheck.engine.generate import Moves
from buscheck.engine.outcome import Step
from busspec.agentbus.queue import layout, message, states


def one_of(*values: object) -> st.SearchStrategy[object]:
    return st.sampled_from(values)


def steps(op: str, **fields: st.SearchStrategy[object]) -> st.SearchStrategy[Step]:
    return st.fixed_dictionaries(
        {"op": st.just(op), **{name.removesuffix("_"): each for name, each in fields.items()}}
    )


# Most steps go to one inbox, so that its messages meet.
AGENT = one_of(*["antigravity"] * 5, "codex", "codex", "third")
ANY_AGENT = one_of(*["antigravity"] * 8, *["codex"] * 3, "third", "nobody")
KEY = one_of("k1", "k1", "k2", "K1", "task:a:round:1")
AWKWARD = st.lists(
    one_of(*"a \\\"':#-{}é😀\t\n\r\u2028", "---", "\nforged: yes"), min_size=1, max_size=6
).map(lambda parts: "".join(map(str, parts)))
TOKEN = one_of("", "0123456", "9fceb02", "@a", "a:", "-", "1e3", "null", "a b")
PROBE = one_of("wait", "recover", "keyed send", "agent-add")
DIRECTORY = one_of(
    "inbox/antigravity/new", "inbox/antigravity/processed", "state/antigravity", "dedupe", "locks", "tmp"
)

MOVES: Moves = [
    (
        20,
        steps(
            "send", from_=one_of("codex", "antigravity"), to=ANY_AGENT, type=st.sampled_from(message.TYPES)
        ),
    ),
    (14, steps("send", to=AGENT, dedupe_key=KEY)),
    (6, steps("send", subject=AWKWARD, body=AWKWARD)),
    (3, steps("send", type=AWKWARD, dedupe_key=TOKEN, related_commit=TOKEN)),
    (30, steps("wait", agent=ANY_AGENT, lease_seconds=one_of(3600, 3600, 60, 0.001))),
    (20, steps("complete", pick=one_of(0, 0, 0, 1, 2, 3))),
    (12, steps("recover", agent=st.none() | ANY_AGENT, stale_after_seconds=one_of(0.001, 0.001, 30, 14_400))),
    (4, st.just([WAIT, COMPLETE])),
    (4, st.just([BRIEFLY, RECOVER])),
    (3, steps("complete-other", what=one_of("waiting", "lease", "missing", "outside"))),
    (8, steps("state", agent=ANY_AGENT, state=one_of(*states.STATES, "BUSY"), details=st.just("") | AWKWARD)),
    (8, steps("status")),
    (
        3,
        steps(
            "agent-add",
            agent=one_of("third", "third", "third", "codex", "no", "Third"),
            command=one_of("run"),
        ),
    ),
    (6, steps("pass-time", seconds=one_of(1, 59, 61, 3599, 3601, 14_401))),
    (8, steps("save", to=AGENT, form=one_of(*FORMS, *LINKS), age_seconds=one_of(0, 0, 30, 7200, -30))),
    (1, steps("save", dedupe_key=KEY)),
    (1, steps("save", namesake=st.just(True))),
    (
        2,
        steps(
            "save-state", agent=AGENT, state=one_of("IDLE", "ERROR", "STOPPED"), ahead_seconds=one_of(0, 0, 5)
        ),
    ),
    (1, steps("save-state", agent=AGENT, text=one_of("", "{}", '{"state": "ERROR"'))),
    (
        1,
        steps(
            "save-stranger", path=one_of("README", "inbox/antigravity/new/a.md.swp", "state/codex/notes.txt")
        ),
    ),
    (
        2,
        steps("edit-lease", text=one_of(None, "", "{}"))
        | steps("edit-lease", ends_in_seconds=one_of(-0.002, 5)),
    ),
    (1, steps("damage-dedupe", text=one_of(None, "", "{}"))),
    (
        1,
        steps("edit-config", text=one_of("", "[]"), then=PROBE)
        | steps("edit-config", change=one_of({"x": [1]})),
    ),
    (
        1,
        steps("lose-directory", directory=DIRECTORY, then=PROBE)
        | steps("link", directory=DIRECTORY, then=PROBE),
    ),
    (1, steps("init") | steps("clean", confirm=one_of("no", layout.CONFIRMATION))),
    (
        1,
        steps("restart")
        | steps("contend", owner=one_of("alive", "blank", "remote"), age_seconds=one_of(0, 40), then=PROBE)
        | steps("interrupt", agent=AGENT, event=one_of("message", "error")),
    ),
]
