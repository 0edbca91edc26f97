"""The lines of a saved boot that await their records."""

import math
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from itertools import chain
from typing import Protocol

from busspec.aotx.drain.judges.busfile import BusFile, Line
from busspec.aotx.drain.judges.verdicts import Remark


class Unread(Protocol):
    """The part of a file that has yet to be judged."""

    def peek(self) -> bytes:
        """Its first line."""

    def skip(self) -> None:
        """Go past the line that `peek` gave."""


class LineQueue:
    """Hands out the lines that are `found` by their tick, and passes on whatever comes between them."""

    def __init__(self, found: Iterator[Line | Remark], unread: Mapping[BusFile, Unread]) -> None:
        self._found, self._unread = found, unread
        self._waiting: deque[Line] = deque()
        self._file: BusFile | None = None
        """That of the latest line found."""

    @property
    def next_tick(self) -> float:
        """After `up_to`."""
        return self._waiting[0].tick if self._waiting else math.inf

    def up_to(self, tick: int, most: float, look_ahead: bool) -> Generator[Remark, None, list[Line]]:
        """Looking ahead keeps one line with a wrong tick from holding up all those behind it."""
        taken: list[Line] = []
        waiting = self._waiting
        while True:
            while waiting and waiting[0].tick <= tick and len(taken) < most:
                taken.append(waiting.popleft())
            for each in self._found if len(waiting) < 2 else ():
                if not isinstance(each, Line):
                    yield each
                    continue
                self._file = each.file
                if not waiting and each.tick <= tick and len(taken) < most:
                    taken.append(each)
                    continue
                waiting.append(each)
                if len(waiting) == 2:
                    break
            if not (look_ahead and len(waiting) > 1 and waiting[1].tick <= tick and len(taken) < most):
                return taken
            taken.append(waiting.popleft())

    def put_back(self, lines: list[Line]) -> None:
        self._waiting.extendleft(reversed(lines))

    def rest(self) -> Iterator[Line | Remark]:
        return chain(self._waiting, self._found)

    # For a reader that knows what the next line should be.

    def peek(self) -> tuple[BusFile | None, bytes]:
        """The file and the bytes of the likeliest next line. No file, if that line is known to be wrong."""
        if self._waiting:
            line = self._waiting[0]
            return None if line.faults else line.file, line.raw
        return self._file, self._unread[self._file].peek() if self._file else b""

    @property
    def number(self) -> int:
        """Of the line that `peek` gave."""
        return self._waiting[0].number if self._waiting else self._file.lines + 1 if self._file else 0

    def accept(self, agent: str, seq: int, type: str) -> bool:
        """The line that `peek` gave is sound and says this. It is taken, unless another has its id."""
        if self._waiting:
            self._waiting.popleft()
            return True
        assert self._file
        if not self._file.add_sound(agent, seq, type):
            return False
        self._unread[self._file].skip()
        return True
