"""Output: the end of what the process has printed, with its echoed input.

A *cursor* is a number that a read hands out, to say where the next should start. What it counts is the
implementation's choice, and so is how much is kept. A read that cannot show everything may page from the front,
or skip to the back and say so.

The rules are told of a process that prints numbered lines. Each ends in a label that names its Session and its
place, so that any excerpt shows what is missing, repeated or foreign.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from busspec.agentbus.session.state import Session
from busspec.agentbus.sources import session_runtime
from busspec.harness import Reply
from busspec.model import Clauses, Holds
from busspec.rules import Rule, implied, must, should
from busspec.text import plural, shown

KEPT_BYTES = 65_536
DEFAULT_LINES, MAX_LINES = 100, 200
INSPECT_BYTES, MAX_BYTES = 16_384, 32_768
FEW_LINES = 10
"""So few that any implementation keeps them all, and gives them in one read."""


def line(session: Session, place: object) -> str:
    """The label is written twice, so that two halves of cut lines never make a third."""
    return f"é界 said <{session.number}.{place}/{session.number}.{place}>"


def last_line(session: Session) -> str:
    return line(session, session.printed - 1)


def labels(text: str) -> list[tuple[int, int]]:
    """The Session's number and the place, of each line."""
    return [(int(number), int(place)) for number, place in re.findall(r"<(\d{1,9})\.(\d{1,9})/\1\.\2>", text)]


# Any one reply of `inspect` or `read`.

SHOWN = must(
    "session.read.shown",
    "`read` and `inspect` show what the process has just printed, in order, and no other Session's output.",
    session_runtime("Lifecycle"),
)
BOUNDED = must(
    "session.read.bounded",
    "No reply holds more output than its `maxBytes` and `maxLines` allow.",
    session_runtime("Platform and security boundary"),
)
AFTER_EXIT = should(
    "session.read.after-exit",
    "A process's last output can be read after it has ended.",
    f"{session_runtime('Lifecycle')} keeps an ended Session's state, and does not speak of its output",
    follows=("session.read.shown",),
)


class Limits(NamedTuple):
    """None leaves a limit to the implementation."""

    max_lines: int | None = None
    max_bytes: int | None = None


NO_LIMITS = Limits()


def excerpt(session: Session, ask: Limits, text: str) -> Clauses:
    if found := labels(text):
        orderly = found == sorted(set(found)) and {number for number, _ in found} == {session.number}
        yield Holds(SHOWN, orderly, f"lines of {session}, each once and in order", lambda: shown(text))
    if ask.max_lines is not None:
        lines = text.count("\n")
        yield Holds(BOUNDED, lines <= ask.max_lines, f"at most {ask.max_lines} lines", f"{lines}")
    if ask.max_bytes is not None:
        # A character that a cut has split may be shown as U+FFFD, which is longer.
        size = len(text.replace("\ufffd", "").encode(errors="replace"))
        yield Holds(BOUNDED, size <= ask.max_bytes, f"at most {ask.max_bytes} bytes", f"{size}")


def read_last(session: Session, ask: Limits, reply: Reply) -> Clauses:
    """A `read` with no cursor. Where it starts is the implementation's choice."""
    if reply.ok:
        yield from excerpt(session, ask, reply["output"])
    elif session.live:
        yield Holds(SHOWN, False, "output", reply.__str__)


def just_printed(session: Session, text: str) -> Clauses:
    """`text` is what `inspect` comes to show, with no limits."""
    yield _has_last_line(SHOWN if session.live else AFTER_EXIT, session, text)


def _has_last_line(rule: Rule, session: Session, text: str) -> Holds:
    return Holds(
        rule, last_line(session) in text, f"output that ends {shown(last_line(session))}", shown(text)
    )


# Reading on from a cursor until no more comes.

CURSOR = must(
    "session.read.cursor",
    "A read from a cursor shows no line that the read which gave that cursor had shown.",
    implied(session_runtime("Lifecycle"), "a read goes on from its cursor"),
)
TRUNCATION = must(
    "session.read.truncation",
    "A read that passes over any output says `truncated`.",
    session_runtime("Lifecycle"),
)
COMPLETE = should("session.read.complete", "A read that leaves nothing out does not say `truncated`.")


class Page(NamedTuple):
    """One `read`, from the cursor that the one before it handed out."""

    limits: Limits
    reply: Reply


def read(session: Session, pages: Sequence[Page]) -> Clauses:
    """The last page is a refusal, or has no output, or has output and left the cursor where it was."""
    given = [page for page in pages if page.reply.ok]
    for page in given:
        yield from excerpt(session, page.limits, page.reply["output"])
    if not (last := pages[-1].reply).ok:
        if session.live:  # that the output of an ended one can be read is only a *should*
            yield Holds(SHOWN, False, "output", last.__str__)
        return

    text = "".join(page.reply["output"] for page in given)
    places = [place for number, place in labels(text) if number == session.number]
    unread = range(session.passed, session.printed)
    repeats = len(places) - len(set(places).intersection(unread))
    if session.live and last["output"]:
        yield Holds(CURSOR, False, "a cursor that moves past the output", "the same cursor again")
    elif session.passed or places:
        yield Holds(CURSOR, not repeats, "no line again", f"{plural(repeats, 'line')} again")
    if not unread:
        return

    limited = pages[0].limits != NO_LIMITS
    truncated = any(page.reply.get("truncated") for page in given)
    missing = len(set(unread).difference(places))
    if missing or limited:
        observed = f"{missing:,} of {plural(len(unread), 'new line')} missing, and `truncated` false"
        yield Holds(TRUNCATION, truncated or not missing, "every new line, or `truncated`", observed)
    elif session.printed <= FEW_LINES:
        yield Holds(COMPLETE, not truncated, "`truncated` false, with every line shown", "it is true")
    if session.live and not limited:
        yield Holds(SHOWN, unread[-1] in places, f"the line {shown(last_line(session))}", lambda: shown(text))
