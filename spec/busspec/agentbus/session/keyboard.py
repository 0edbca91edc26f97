"""Input: text that is typed on the agent's terminal.

Input arrives in order. So a *marker* line is written after it, and once the process has the marker it has all that
it will ever get of the text: neither a loss nor a repeat has to be waited for.

A terminal in line mode keeps only the first 4,095 bytes of a line, and drops the rest without a word. A Host may
start its terminal with line editing off, but the agent can turn it on.
"""

from collections.abc import Sequence
from typing import NamedTuple

from busspec.agentbus.session import refusal
from busspec.agentbus.session.state import Session, Sessions
from busspec.agentbus.sources import mcp, session_runtime
from busspec.harness import Reply
from busspec.model import IF_ALL_HELD, Becomes, Clauses, Holds
from busspec.rules import Rule, implied, must, should
from busspec.text import shown

MAX_CHARACTERS = 262_144
MAX_EDITED_LINE_BYTES = 4095
SHORT_BYTES = 1000
"""No terminal's line is shorter. A longer text may be refused."""


class Heard(NamedTuple):
    """What came of writing a marker."""

    reply: Reply
    text: str | None
    """What the process read since the marker before, with line feeds for line ends. None if this one never came."""


def arrives(rule: Rule, heard: Heard) -> Holds:
    observed = "it never arrived" if heard.reply.ok else str(heard.reply)
    return Holds(rule, heard.text is not None, "a line that is written to the Session arrives", observed)


DELIVERED = must(
    "session.write.delivered",
    "Written text reaches its own Session's process once, in order and as given, and no shell reads it.",
    session_runtime("Lifecycle"),
)
WHOLE = should(
    "session.write.whole",
    "A long text arrives whole, or is refused with `SESSION_WRITE_FAILED`.",
    follows=("session.write.delivered",),
)
SUBMIT = should(
    "session.write.submit",
    "`write` adds one line end to its text, unless `submit` is false.",
    f"{mcp('Tools')} names `submit`, and does not say what it does",
)
ENDED = must(
    "session.write.ended",
    "Writing to an ended Session is refused with `SESSION_NOT_HEALTHY`.",
    implied(session_runtime("Lifecycle"), "`write` sends text to the process, and an ended Session has none"),
)


def marked(heard: Heard) -> Clauses:
    yield arrives(DELIVERED, heard)


class Write(NamedTuple):
    text: str
    """With no line end at its start or its end."""
    submit: bool = True

    @property
    def is_long(self) -> bool:
        return len(self.text.encode()) > SHORT_BYTES


def write(ask: Write, reply: Reply, heard: Heard) -> Clauses:
    yield from marked(heard)
    if heard.text is None:
        return
    got = heard.text.rstrip("\n")
    if ask.is_long:
        expected = f"all {len(ask.text):,} characters, or a refusal and none"
        observed = f"{len(got):,} arrived, and the write {'succeeded' if reply.ok else reply}"
        yield Holds(WHOLE, got == (ask.text if reply.ok else ""), expected, observed)
        return
    yield Holds(DELIVERED, got == ask.text, f"the process reads {shown(ask.text)}", f"it reads {shown(got)}")
    if not (ask.text or reply.ok):  # an empty text may be refused
        return
    yield IF_ALL_HELD
    line = ask.text + "\n" * ask.submit
    yield Holds(
        SUBMIT, heard.text == line, f"the process reads {shown(line)}", f"it reads {shown(heard.text)}"
    )


def write_to_ended(ask: Write, reply: Reply) -> Clauses:
    yield from refusal(ENDED, reply, "SESSION_NOT_HEALTHY", *["SESSION_WRITE_FAILED"] * ask.is_long)


PROMPT = must(
    "session.open.prompt",
    "The prompt given to `open` reaches the process once: as an argument or typed, and never both.",
    implied(
        session_runtime("Task and review semantics"),
        "the first input is an argument or is written, and is never duplicated",
    ),
    follows=("session.adapter.placeholders", "session.executable.arguments", "session.write.delivered"),
)
PROMPT_ENTERED = should(
    "session.open.enter",
    "A prompt that `open` types is followed by a line end.",
    follows=("session.write.submit",),
)


def opening_words(prompt: str) -> str:
    """What a prompt is known by. Whether its braces are expanded is another rule's matter."""
    return prompt.partition("{")[0]


def prompted(prompt: str, arguments: Sequence[str], heard: Heard) -> Clauses:
    """`arguments` are the process's, if this `open` started it. Typing may wait for the agent to be ready."""
    yield from marked(heard)
    if not prompt or heard.text is None:
        return
    words = opening_words(prompt)
    passed, typed = sum(words in each for each in arguments), heard.text.count(words)
    yield Holds(PROMPT, passed + typed == 1, "the prompt, once", f"{passed} as an argument and {typed} typed")
    if words and typed:
        yield Holds(
            PROMPT_ENTERED, "\n" in heard.text.partition(words)[2], "a line end after the prompt", "none"
        )


# Two more operations, which an implementation need not offer to its callers.

RESIZED = must(
    "session.resize.applied",
    "After `resize`, the Session's terminal has the size that was asked for.",
    session_runtime("Lifecycle"),
)
INTERRUPTED = must(
    "session.interrupt.delivered",
    "`interrupt` is Ctrl-C for its own Session's process alone, which may carry on.",
    session_runtime("Lifecycle"),
)


def resize(session: Session, columns: int, rows: int) -> Clauses:
    size = session.part("process", "size")
    yield Becomes(RESIZED, size, [(columns, rows)], f"{columns} columns and {rows} rows")


def interrupt(state: Sessions, session: Session, heard: Heard) -> Clauses:
    """Of a process that carries on."""
    for each in state.sessions.values():
        if each.live:
            more = int(each.number == session.number)
            expected = f"{'one' if more else 'no'} Ctrl-C for {each}"
            yield Becomes(
                INTERRUPTED, each.part("process", "interrupts"), [each.process.interrupts + more], expected
            )
    yield arrives(INTERRUPTED, heard)
