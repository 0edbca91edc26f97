"""Real agents are full-screen programs with a line editor, and bytes that are merely written do not reach them.

Such a program takes a while to start, and then puts its terminal in raw mode, which discards what has been typed.
It asks the terminal questions, and gives up if no answer comes. It takes each line end for Enter, unless the
text is marked as a paste. The sequences are xterm's.

None of this applies to a process that is given pipes.
"""

import re
from collections.abc import Sequence

from busspec.agentbus.session import lifecycle
from busspec.agentbus.session.keyboard import Heard
from busspec.agentbus.session.record import ENDED
from busspec.agentbus.sources import session_runtime
from busspec.harness import Reply
from busspec.model import Clauses, Holds
from busspec.rules import should
from busspec.text import shown

LISTENS = should(
    "session.open.listens",
    "An agent that discards its input as it starts gets the prompt of `open` once, or the loss is reported.",
    f"{session_runtime('Lifecycle')} calls a `running` process ready for input, and does not say how that is known",
    follows=("session.open.prompt",),
)


def prompted_late(prompt: str, arguments: Sequence[str], heard: Heard | None, status: Reply) -> Clauses:
    """`status` is the Session's in the end, or the refusal of `open`. An `error` or an end reports a loss too."""
    times = sum(each.count(prompt) for each in ((heard and heard.text) or "", *arguments))
    session = status.get("session", {})
    reported = not status.ok or session.get("error") or session.get("state") in ENDED
    observed = f"it got the prompt {times} times, and the Session is {lifecycle.in_words(status)}"
    yield Holds(LISTENS, times == 1 or (reported and not times), "the prompt once, or an error", observed)


PASTE_MODE = "\x1b[?2004h"
"""A program prints this to ask for the two marks around each paste."""
PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"

PASTED = should(
    "session.write.pasted",
    "An agent that has turned bracketed paste on gets a text of several lines as one paste, and Enter after it.",
    follows=("session.write.delivered",),
)


def pasted(text: str, reply: Reply, entries: Sequence[str]) -> Clauses:
    """`entries` are what the editor had each time that it got a line end outside a paste. A refusal will do."""
    found = [each.strip("\n") for each in entries if each.strip("\n")]
    yield Holds(
        PASTED, found == [text] * reply.ok, f"one entry, {shown(text)}", f"the entries {shown(found)}"
    )


QUERIES = {
    "where the cursor is": ("\x1b[6n", r"\x1b\[[0-9]+;[0-9]+R"),
    "what kind of terminal it is": ("\x1b[c", r"\x1b\[\?[0-9;]+c"),
}
"""Each with the form of its answer. Programs send the second after other queries, to learn which go unanswered."""

ANSWERED = should(
    "session.terminal.answers",
    "A Session's terminal answers a query for the cursor's position or for its attributes, unless `TERM` is `dumb`.",
)


def answered(typed: str, term: str) -> Clauses:
    """`typed` is what the process has read since it printed the queries, and `term` is its `TERM`."""
    for question, (query, answer) in QUERIES.items():
        held = term in ("", "dumb") or re.search(answer, typed)
        yield Holds(ANSWERED, held, f"an answer to {shown(query)}, {question}", f"it read {shown(typed)}")
