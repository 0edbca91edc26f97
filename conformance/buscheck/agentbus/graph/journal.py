"""What the journal says of a graph's subtasks."""

from collections.abc import Mapping
from pathlib import Path

from buscheck.agentbus import workspace
from buscheck.agentbus.graph.worker import GRAPH
from buscheck.engine.trial import Trial
from busspec.agentbus.events import journal
from busspec.agentbus.events.record import sound_events
from busspec.agentbus.graph import record
from busspec.agentbus.records import Record

CHANGED = "TASK_GRAPH_SUBTASK_STATE_CHANGED"


class Journal:
    def __init__(self, trial: Trial, bus: Path) -> None:
        self._trial, self._path = trial, bus / journal.JOURNAL
        self._used: dict[str, int] = {}
        """How many of each subtask's events are accounted for."""

    def judge(self, before: Mapping[str, str], now: Mapping[str, str]) -> None:
        """There may be more events than changes seen: a subtask can pass through a state between two looks."""
        if "events" not in self._trial.connection.hello.profiles:
            self._trial.skip("the target lacks the `events` profile", record.JOURNALED)
            return
        changed = [name for name in now if now[name] != before[name]]
        events = self._events() if changed else []
        for name in changed:
            used = self._used.get(name, 0)
            told = _states_of(name, events)[used:]
            expected = f"a {CHANGED} of {name} to {now[name]}"
            if self._trial.check(record.JOURNALED, now[name] in told, expected, f"new ones only to {told}"):
                self._used[name] = used + told.index(now[name]) + 1

    def _events(self) -> list[Record]:
        return sound_events(workspace.snapshot(self._path.parent).data(self._path.name) or b"")


def _states_of(name: str, events: list[Record]) -> list[object]:
    return [
        each["data"].get("to")
        for each in events
        if (each["type"], each.get("taskId"), each.get("subtaskId")) == (CHANGED, GRAPH, name)
        and isinstance(each.get("data"), dict)
    ]
