"""Telling a crash from a refusal, where both are only an exit status and some text."""

import re
import signal

_LAST_WORDS = {
    "Python": r"^Traceback \(most recent call last\)|^Fatal Python error",
    "Node": r"^\s+at .*:\d+:\d+\)?$|^Node\.js v\d",
    "a caught JavaScript error": r"Cannot (read|set) properties of|is not (a function|iterable)$",
    "Go": r"^panic: |^fatal error: |^goroutine \d+ \[",
    "Rust": r"^thread .*(panicked at|has overflowed)",
    "Java and .NET": r"^Exception in thread |^Unhandled [Ee]xception",
    "Ruby": r"^\S+\.rb:\d+:in ",
    "C and C++": r"^terminate called|Assertion .* failed|ERROR: \w+Sanitizer|stack smashing detected",
    "a shell": r"Segmentation fault|Bus error|Illegal instruction|Floating point exception|\(core dumped\)|^Aborted$",
}
_ANY = re.compile("|".join(_LAST_WORDS.values()), re.MULTILINE)


def tells_of_a_crash(text: str) -> bool:
    return _ANY.search(text) is not None


def fatal_signal(status: int) -> int | None:
    """A wrapper that does not use `exec` passes a signal on as 128 plus its number."""
    number = -status if status < 0 else status - 128
    return number if number in signal.valid_signals() else None
