"""Showing that a run is alive: a bar on a terminal, and a line for each broken rule anywhere."""

from collections.abc import Iterable
from typing import Self

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from buscheck.reports import terminal


class Bar:
    def __init__(self, total: int) -> None:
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
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=total)
        self._broken: set[str] = set()

    def starting(self, what: str) -> None:
        self._bar.update(self._task, description=what)

    def finished(self, broken: Iterable[str] = ()) -> None:
        self._bar.advance(self._task)
        for rule in sorted(set(broken) - self._broken):
            self._broken.add(rule)
            self._console.print(f"found a failure of {rule}", style="dim")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
