"""A bus as the suite finds it on the disk at one moment."""

from functools import cached_property
from pathlib import Path

from buscheck.agentbus.workspace import File, snapshot
from busspec.agentbus import records
from busspec.agentbus.queue import claiming, layout, registry, states
from busspec.agentbus.records import Record
from busspec.refusal import Refused

# No rule of this profile speaks of what is in these.
UNJUDGED = ("specs", "reviews", "evidence", "releases", "logs", "launch", "tmp", "events")


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def stage_of(path: str) -> str | None:
    """The stage of a file in an agent's inbox or quarantine."""
    match path.split("/"):
        case ["inbox", _, stage, _] if stage in layout.STAGES:
            return stage
        case ["quarantine", _, _]:
            return layout.QUARANTINE
    return None


def agent_of(path: str) -> str:
    return path.split("/")[1]


class View:
    def __init__(self, bus: Path) -> None:
        self.tree = snapshot(bus, UNJUDGED)
        self.files = self.tree.files

    @cached_property
    def messages(self) -> dict[str, File]:
        """By path, in order. The suite never lets two messages have the same bytes, so those are an identity."""
        return {p: self.files[p] for p in sorted(self.files) if layout.is_message(p) and stage_of(p)}

    def inside(self, agent: str, stage: str) -> dict[str, File]:
        folder = layout.folder(agent, stage)
        return {path: file for path, file in self.messages.items() if folder_of(path) == folder}

    def staged(self, stage: str) -> list[str]:
        return [path for path in self.messages if stage_of(path) == stage]

    def places(self, message: File) -> list[str]:
        return [path for path, file in self.messages.items() if file.data == message.data]

    def record(self, path: str) -> Record | None:
        return records.read(self.tree.data(path))

    def lease(self, claim: str) -> Record | None:
        return self.record(claim + claiming.LEASE_SUFFIX)

    @property
    def config(self) -> Record | None:
        try:
            return registry.parse(self.tree.data(layout.CONFIG) or b"")
        except Refused:
            return None

    def state_records(self, agent: str) -> list[str]:
        return [name for name in self.tree.names(layout.state_folder(agent)) if name.endswith(".json")]

    def current_state(self, agent: str) -> states.Current:
        folder = layout.state_folder(agent)
        return states.current(agent, self.state_records(agent), lambda name: self.record(f"{folder}/{name}"))

    @property
    def locks(self) -> list[str]:
        return sorted(path for path in self.tree.directories if folder_of(path) == "locks")
