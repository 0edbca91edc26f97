"""`send` on a command line, where a request is a list of words and its answer a stream and an exit status.

    send --from codex --to antigravity --type IMPLEMENT --subject 'Add login' --body 'Add a login form.'

Words and streams can go wrong in ways that a harness request cannot. The caller is often a script or a model. It
takes an exit status of 0 to mean that what it gave was sent, and any other to mean that it should try again.

Of two values for one flag, an implementation may take either, or refuse.
"""

import re
from typing import Literal, NamedTuple

from busspec.agentbus.queue import message
from busspec.model import Clauses, Holds
from busspec.rules import should
from busspec.text import shown

ENCODING = should(
    "queue.command.encoding",
    "A subject or body that is not UTF-8 is refused on a command line, or kept with no byte replaced or dropped.",
)
LOCALE = should(
    "queue.command.locale", "A subject and body in UTF-8 are sent as they are by a command in the C locale."
)
TWO_BODIES = should(
    "queue.command.two-bodies", "A `send` with both `--body` and `--body-file` drops neither in silence."
)
UNKNOWN_FLAG = should(
    "queue.command.unknown-flag",
    "A `send` does not pass over a misspelt flag, such as `--dedup-key`, in silence.",
)
DASHES = should(
    "queue.command.dashes",
    "A subject that starts with `--` can be sent, as the word after its flag or as `--subject=VALUE`.",
)
UNHEARD = should(
    "queue.command.unheard",
    "A `send` whose standard output is closed, full or a broken pipe exits with 0 if it has published.",
)

Oddity = Literal[
    "latin-1 subject",
    "latin-1 body",
    "latin-1 body file",
    "c locale",
    "two bodies",
    "misspelt flag",
    "dashes",
    "closed output",
    "full output",
    "broken pipe",
]

ACCENTED = "café au lait"
"""The text that is given in Latin-1, or in the C locale."""
BODY, BODY_IN_A_FILE, DASHED = "the body in the words", "the body in the file", "--dry-run"


class RunSend(NamedTuple):
    """Run the command `send`, with one thing odd about its words, its locale or its standard output."""

    oddity: Oddity


class Ran(NamedTuple):
    """For `dashes`, if the plain way sent nothing, this is a second run with `--subject=`."""

    status: int
    complaint: str
    """Its standard error."""
    published: tuple[bytes, ...]


def run_send(ask: RunSend, ran: Ran) -> Clauses:
    stored = b"".join(ran.published)
    is_refused = ran.status != 0 and not ran.published
    is_silent = ran.status == 0 and not ran.complaint.strip()
    match ask.oddity:
        case "latin-1 subject" | "latin-1 body" | "latin-1 body file":
            is_garbled = re.search("caf[?\ufffd]* ?au lait", stored.decode(errors="surrogateescape"))
            yield Holds(
                ENCODING, not is_garbled, "a refusal, or a message from which the byte 0xE9 can be read"
            )
        case "c locale":
            yield Holds(
                LOCALE, _holds(stored, ACCENTED, ACCENTED), f"{shown(ACCENTED)} as the subject and the body"
            )
        case "two bodies":
            has_both = BODY.encode() in stored and BODY_IN_A_FILE.encode() in stored
            yield Holds(TWO_BODIES, has_both or not is_silent, "a refusal, a warning, or both texts")
        case "misspelt flag":
            is_taken_for_the_key = (parsed := message.parse(stored)) and parsed.get("dedupe_key")
            yield Holds(UNKNOWN_FLAG, is_taken_for_the_key or not is_silent, "a refusal or a warning")
        case "dashes":
            yield Holds(DASHES, _holds(stored, DASHED, BODY), f"a message with the subject {DASHED}")
        case "closed output" | "full output" | "broken pipe":
            yield Holds(UNHEARD, ran.status == 0 or is_refused, "the exit status 0, or nothing published")


def _holds(stored: bytes, subject: str, body: str) -> bool:
    parsed = message.parse(stored)
    return bool(
        parsed and subject in message.readings(parsed.fields.get("subject", "")) and body in parsed.body
    )
