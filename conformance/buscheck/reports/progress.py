"""Showing that a run is alive: a bar on a terminal, and elsewhere a line now and then."""

import threading
import time
from collections.abc import Callable
from typing import Self

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from buscheck.reports import terminal
from busspec.text import one_line

TICK_SECONDS = 0.2
LINE_SECONDS = 14
"""Under half of 30, since one bar may end just before its next line is due and another begin."""


class Bar:
    def __init__(self, total: int, what: str, each_tick: Callable[[], object] = lambda: None) -> None:
        self._console = terminal.console(stderr=True)
        self._bar = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not self._console.is_interactive,
        )
        self._task = self._bar.add_task("", total=total)
        self._what, self._each_tick = what, each_tick
        self._ended = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def starting(self, what: str) -> None:
        self._bar.update(self._task, description=one_line(what))

    def finished(self) -> None:
        self._bar.advance(self._task)

    def _tick(self) -> None:
        last_line = time.monotonic()
        while not self._ended.wait(TICK_SECONDS):
            self._each_tick()
            if self._bar.disable and time.monotonic() >= last_line + LINE_SECONDS:
                last_line, (task,) = time.monotonic(), self._bar.tasks
                done = f"{task.completed:.0f} of {task.total:.0f} {self._what} in {task.elapsed:.0f} s"
                self._console.print(f"{done}; at {task.description or 'the start'}")

    def __enter__(self) -> Self:
        self._bar.start()
        self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._ticker.join()
        if not self._bar.disable:
            self._bar.stop()
