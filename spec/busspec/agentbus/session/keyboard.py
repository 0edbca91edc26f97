"""Input: text that is typed on the agent's terminal.

A terminal in line mode keeps only the first 4,095 bytes of a line, and drops the rest without a word. So a
Host starts its terminal with line editing off, and refuses a longer line while the agent has turned it on.
"""

from busspec.agentbus.envelope import Failure
from busspec.agentbus.sources import SESSION_RUNTIME
from busspec.rules import must, should

MAX_CHARACTERS = 262_144
MAX_EDITED_LINE_BYTES = 4095

DELIVERED = must(
    "session.write.delivered",
    "Text reaches its own Session's process once, in order and as given, and no shell reads it.",
    SESSION_RUNTIME,
)
PROMPT = must(
    "session.open.prompt",
    "The prompt given to `open` reaches the process once: as an argument or typed, and never both.",
    SESSION_RUNTIME,
)
PROMPT_ENTERED = should("session.open.enter", "A prompt that is typed is followed by a line end.")
WHOLE = should("session.write.whole", "A long text arrives whole, or is refused with `SESSION_WRITE_FAILED`.")
SUBMIT = should("session.write.submit", "One line end is added, unless `submit` is false.")
ENDED = must(
    "session.write.ended",
    "Writing to an ended Session is refused with `SESSION_NOT_HEALTHY`.",
    SESSION_RUNTIME,
)


def keystrokes(text: str, submit: bool) -> bytes:
    if not 0 < len(text) <= MAX_CHARACTERS:
        raise Failure("SESSION_WRITE_FAILED", f"input is 1 to {MAX_CHARACTERS} characters, not {len(text)}")
    # A terminal reads both halves of CR LF as Enter.
    typed = text.replace("\r\n", "\n") + ("\r" if submit and text[-1] not in "\r\n" else "")
    try:
        return typed.encode()
    except UnicodeEncodeError as error:
        raise Failure("SESSION_WRITE_FAILED", f"the input is not UTF-8 (character {error.start})") from None


# Two more operations, which an implementation need not offer to its callers.

COLUMNS, ROWS = 120, 30

RESIZED = must("session.resize.applied", "After `resize`, the terminal has that size.", SESSION_RUNTIME)
INTERRUPTED = must(
    "session.interrupt.delivered",
    "`interrupt` is Ctrl-C for that Session's process, which may carry on.",
    SESSION_RUNTIME,
)


def check_size(columns: int, rows: int) -> None:
    if not (0 < columns <= 1000 and 0 < rows <= 1000):
        raise Failure("SESSION_RUNTIME_ERROR", f"a terminal has 1 to 1000 columns and rows: {columns}x{rows}")
