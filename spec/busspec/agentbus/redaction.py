"""Redaction: hiding the credentials in an agent's text before it is shown or stored.

A credential is known by the label in front of it. The label stays and the value becomes `[REDACTED]`:

    GITHUB_TOKEN=x    "api_key": "x y"    --password x    Authorization: Bearer x    https://me:x@host

Whether a character is hidden depends only on what came before it. So a stream is redacted as it arrives,
with nothing held back, and gives the same text wherever its chunks end. Always redact first and cut
afterwards: a cut may drop the label and keep the value. A bare key, with no label, is not recognised.
"""

import re
from collections.abc import Iterable

MARK = "[REDACTED]"

_NAME = r"(?:token|password|passwd|secret|(?:api|secret|secret[_-]access|private)[_-]?key|cookie)"
# Terminals get colour codes wherever people see a space.
_SPACE = r"(?:[ \t]|\x1b\[[0-?]{0,24}[@-~]|\x1b[^\[\s])"
# Atomic groups, since Python before 3.11.5 loses its place in a possessive repeat of a group.
_GAP, _ANY_GAP = f"(?>{_SPACE}{{1,40}})", f"(?>{_SPACE}{{0,40}})"
_VALUE = (
    r"""["']?(?P<value>(?<=")[^"\r\n]++(?:(?<=\\)"[^"\r\n]*+)*|(?<=')[^'\r\n]++|"""
    r"""(?<!["'])[^\s,;"'\x1b][^\s,;]*+)"""
)
_LONGEST_LABEL = 2400

# In the order in which they are applied, each with words that any match holds.
_HINTS = ("token", "passw", "secret", "key", "cookie")
_PATTERNS = (
    (("bearer",), rf"bearer{_GAP}(?P<value>[^\s\x1b]\S*+)"),
    (("basic",), rf"""authorization["']?:{_ANY_GAP}["']?basic{_GAP}(?P<value>[^\s\x1b]\S*+)"""),
    (_HINTS, rf"""{_NAME}\\?["']?{_ANY_GAP}[:=]{_ANY_GAP}{_VALUE}"""),
    (_HINTS, rf"--[a-z-]{{0,32}}{_NAME}{_GAP}(?![-:=]){_VALUE}"),
    (("://",), r"://[\w.%-]{1,128}:[0-9]{0,5}(?P<value>[a-z%][^\s/@]*+)"),  # digits alone are a port
)
_FLAGS = re.IGNORECASE | re.ASCII


class Stream:
    """Redacts a text that comes in pieces, in constant memory."""

    def __init__(self) -> None:
        self._before = [""] * len(_PATTERNS)

    def feed(self, piece: str) -> str:
        for index, (hints, pattern) in enumerate(_PATTERNS):
            piece, self._before[index] = _hide(hints, pattern, self._before[index], piece)
        return piece


def _hide(hints: tuple[str, ...], pattern: str, before: str, piece: str) -> tuple[str, str]:
    """The piece with its values hidden, and as much of the text so far as the next piece depends on."""
    text = before + piece
    lowered = text.lower()
    if not any(hint in lowered for hint in hints):
        return piece, text[-_LONGEST_LABEL:]
    shown, position, last = [], len(before), None
    for last in re.finditer(pattern, text, _FLAGS):
        if last.start("value") >= position:
            shown += [text[position : last.start("value")], MARK]
        position = max(position, last.end())
    if last is None:
        rest = text[-_LONGEST_LABEL:]
    elif last.end() < len(text):
        rest = text[last.end() :][-_LONGEST_LABEL:]
    else:  # the value may go on, so keep its label and the one character that can escape a quote
        rest = text[last.start() : last.start("value")] + ("x\\" if text.endswith("\\") else "x")
    return "".join(shown) + text[position:], rest


def redact(text: str) -> str:
    return Stream().feed(text)


def holds_credential(text: str) -> bool:
    """Whether `redact` would hide anything, at a fraction of its cost."""
    folded = text.lower()
    for hints, pattern in _PATTERNS:
        for hint in hints:
            if hint in folded and re.search(pattern, text, _FLAGS):
                return True
    return False


def excerpt(text: str, limit: int) -> str:
    """The end of a text, redacted, in at most `limit` characters."""
    return redact(text)[-limit:]


def redact_arguments(words: Iterable[str]) -> list[str]:
    """Redact a command line, in which a label and its value may be two words."""
    shown, labelled = [], False
    for word in words:
        shown.append(MARK if labelled and not word.startswith("-") else redact(word))
        labelled = re.fullmatch(f"--[a-z-]{{0,32}}{_NAME}", word, _FLAGS) is not None
    return shown
