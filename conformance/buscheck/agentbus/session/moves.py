"""The random steps of Session trials."""

from hypothesis import strategies as st

from buscheck.agentbus.session import copying, reading
from buscheck.agentbus.session.world import AGENTS, BROKEN, ORDINARY, WORKING
from buscheck.engine.generate import Moves
from buscheck.engine.outcome import Step


def _step(op: str, **fields: st.SearchStrategy[object]) -> st.SearchStrategy[Step]:
    return st.fixed_dictionaries({"op": st.just(op), **fields})


def _among(*values: object) -> st.SearchStrategy[object]:
    return st.sampled_from(values)


PICK, AGENT = st.integers(0, 3), _among(*AGENTS)
# No control characters, which a terminal acts on, and no braces, which an adapter may.
WORDS = st.text(st.characters(codec="utf-8", exclude_categories=["C"], exclude_characters="{}"), max_size=40)
TEXT = st.one_of(
    WORDS.map("say {}.".format), _among("$(touch x); `id` | *", "one\ntwo\n\nfour", "-n", "\\n %s")
)
LIMITS = {
    "max_lines": _among(None, None, 1, 2, 99, 200, 201),
    "max_bytes": _among(None, None, 1, 5, 20, 21, 22, 100, 4096, 32_768, 32_769),
}

OPEN = _step("open", agent=AGENT, prompt=_among(None, None, "Begin the work."))
END = _step("end", pick=PICK, code=_among(0, 0, 1, 3, 130, 255, None))
CLOSE = _step("close", pick=PICK, graceful=_among(True, True, False), answer=_among(0, 0, 1, 130))
WRITE = _step("write", pick=PICK, text=TEXT, submit=_among(True, True, False))
PRINT = _step("print", pick=PICK, lines=_among(1, 2, 3, 99, 100, 101, 201, 1200, 2400, 6000))
READ = _step("read", pick=PICK, **LIMITS)

LIFECYCLE: Moves = [
    (8, OPEN),
    (3, END),
    (3, CLOSE),
    (3, _step("status", pick=PICK)),
    (2, WRITE),
    (1, READ),
    (1, _step("restart")),
    (1, _step("switch")),
    (1, _step("copy", pick=PICK, verbs=st.lists(_among(*copying.VERBS), min_size=1, max_size=3))),
    (1, _step("interrupt", pick=PICK)),
    (1, _step("lost", verb=_among("none", "status", "inspect", "close"))),
    (1, _step("unknown", verb=_among("status", "inspect", "read", "write", "close"), escape=st.booleans())),
    (
        3,
        _step(
            "configure",
            agent=AGENT,
            project=_among(None, None, *WORKING, *WORKING, *ORDINARY, *BROKEN),
            user=_among(None, *WORKING, *WORKING, *BROKEN),
            args=st.lists(WORDS.map("word {}.".format), max_size=2),
        ),
    ),
]

INPUT_AND_OUTPUT: Moves = [
    (2, OPEN),
    (1, END),
    (6, PRINT),
    (6, READ),
    (3, _step("inspect", pick=PICK, **LIMITS)),
    (4, WRITE),
    (
        1,
        _step("write", pick=PICK, text=_among("x", "界", "a line\n"), times=_among(1365, 4095, 4096, 30_000)),
    ),
    (1, _step("resize", pick=PICK, cols=st.integers(20, 300), rows=st.integers(5, 100))),
    (
        3,
        _step(
            "secret",
            pick=PICK,
            form=_among(*reading.PLAIN_FORMS, *reading.PLAIN_FORMS, *reading.OTHER_FORMS),
            how=_among("whole", "cut", "split"),
        ),
    ),
]
