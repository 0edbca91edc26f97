"""The display's side of a terminal: it notes the modes that a program sets, and answers its queries.

pyte follows the cursor. It is slow to import and to feed, so it sees the output only when the position is asked
for. It answers few of the other queries and misreads their sequences, so those are answered here.
"""

import re
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyte

BRACKETED_PASTE = 2004
KNOWN_MODES = (1, 6, 7, 25, 1049, BRACKETED_PASTE)
REPLAYED_CHARACTERS = 16_384
"""Several screenfuls, which is enough to settle where the cursor is."""
MAX_ANSWER_BYTES = 2048

# No answer is itself a query, since the terminal may echo it.
ANSWERS = {
    "[5n": "[0n",  # status: well
    "[c": "[?62;22c",  # primary attributes: a VT220 with colour
    "[0c": "[?62;22c",
    "[>c": "[>1;0;0c",  # secondary attributes
    "[>0c": "[>1;0;0c",
    "[>q": "P>|busref\x1b\\",  # name and version
    "[>0q": "P>|busref\x1b\\",
}
COLOURS = {"10": "ffff/ffff/ffff", "11": "0000/0000/0000", "12": "ffff/ffff/ffff"}
"""Of the text, the background and the cursor."""

_NOTED = re.compile(
    r"\x1b(?:\[\?(?P<modes>[0-9;]{1,64})(?P<set>[hl])|\[\?(?P<asked>[0-9]{1,5})\$p|\[(?P<cursor>\??)6n|\[18t"
    r"|\](?P<colour>1[012]);\?(?P<end>\x07|\x1b\\)|\[5n|\[>?0?c|\[>0?q)"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-9;?>$]{0,65}|\][0-9;?]{0,4}\x1b?)?\Z")
# What moves no cursor, and pyte would draw or mistake: strings, colours, and private or extended sequences.
_NOT_FOR_PYTE = re.compile(
    r"\x1b[\]P_^X][^\x07\x1b]*+(?:\x07|\x1b\\)?"
    r"|\x1b\[(?![0-9;]*+[@-ln-~]|\?[0-9;]*+[hl])[0-?]*+[ -/]*+[@-~]"
)
_SAVE, _RESTORE = re.compile(r"\x1b\[(?:s|\?1049h)"), re.compile(r"\x1b\[(?:u|\?1049l)")


class Emulator:
    def __init__(self, columns: int, rows: int) -> None:
        self.columns, self.rows = columns, rows
        self.answers = bytearray()
        """Yet to be typed."""
        self.is_addressed = False
        """Whether the program has set a mode or asked a query, as one that only prints lines does not."""
        self._modes = {7, 25}
        self._unfinished = self._undrawn = ""
        self._screen: pyte.Screen | None = None

    @property
    def takes_pastes(self) -> bool:
        return BRACKETED_PASTE in self._modes

    def feed(self, text: str) -> None:
        text, start = self._unfinished + text, 0
        for found in _NOTED.finditer(text):
            self._undrawn = (self._undrawn + text[start : found.end()])[-REPLAYED_CHARACTERS:]
            start, self.is_addressed = found.end(), True
            if found["modes"]:
                named = {int(each) for each in found["modes"].split(";") if each}.intersection(KNOWN_MODES)
                self._modes = self._modes | named if found["set"] == "h" else self._modes - named
            elif len(self.answers) < MAX_ANSWER_BYTES:  # a program may ask for ever, and never read
                self.answers += f"\x1b{self._answer(found)}".encode()
        cut = _UNFINISHED.search(text, max(start, len(text) - 80))
        end = cut.start() if cut else len(text)
        self._undrawn, self._unfinished = (self._undrawn + text[start:end])[-REPLAYED_CHARACTERS:], text[end:]

    def _answer(self, query: re.Match[str]) -> str:
        if query["cursor"] is not None:
            return "[{}{};{}R".format(query["cursor"], *self._cursor())
        if query["colour"]:
            return f"]{query['colour']};rgb:{COLOURS[query['colour']]}{query['end']}"
        if query["asked"]:
            mode = int(query["asked"])
            return f"[?{mode};{1 if mode in self._modes else 2 if mode in KNOWN_MODES else 0}$y"
        return ANSWERS.get(query[0][1:], f"[8;{self.rows};{self.columns}t")

    def _cursor(self) -> tuple[int, int]:
        """The row and the column, from 1."""
        import pyte

        screen = self._screen = self._screen or pyte.Screen(self.columns, self.rows)
        screen.resize(self.rows, self.columns)
        text, self._undrawn = _NOT_FOR_PYTE.sub("", self._undrawn), ""
        stream = pyte.Stream(screen)
        for part in re.split("(?=\x1b)", _RESTORE.sub("\x1b8", _SAVE.sub("\x1b7", text))):
            with suppress(Exception):  # pyte raises on some parameters, and no output may end the Host
                stream.feed(part)
        del screen.savepoints[:-1]
        return min(screen.cursor.y + 1, self.rows), min(screen.cursor.x + 1, self.columns)
