"""Texts that show a fault in cutting, counting, quoting or substituting."""

from typing import Literal

Style = Literal["plain", "odd", "long", "huge", "repeated"]

SIZES: dict[Style, int] = {"long": 5000, "huge": 30_000}
LINE = "a  \"b\"   'c' \\n $& $1 \\1 %s {0} `id` <i>&amp; #: ßİe\u0301界😀"
ODD = f"{LINE}\n\n\n---\n  to: nobody  \n"


def wide(size: int) -> str:
    """About so many bytes, in short lines. Nearly any cut, by bytes or by UTF-16 units, falls inside a character."""
    return f"x{'😀' * 14}é€\n" * (size // 63) + "end"


def styled(style: Style, mark: str) -> str:
    """It starts and ends with the mark, so that no other text has either of its ends."""
    if style == "plain":
        return mark
    return f"{mark}\n{wide(SIZES[style]) if style in SIZES else ODD} ({mark.upper()})"
