"""Which of a target's system calls are steps, in a repository with a bus."""

from pathlib import Path

from buscheck.stepping.actor import Scope
from buscheck.stepping.calls import Call
from busspec.agentbus.events import journal
from busspec.agentbus.queue.layout import BUS


def _inside(directory: str, call: Call) -> bool:
    return call.kind != "run" and f"{call.changed}/".startswith(f"{directory}/")


def in_journal(call: Call) -> bool:
    return _inside(f"{BUS}/{journal.DIRECTORY}", call)


def in_bus(call: Call) -> bool:
    """The journal is left to its own profile."""
    leaves = call.kind == "rename" and call.path.startswith(f"{BUS}/")
    return (_inside(BUS, call) or leaves or call.kind.startswith("sync")) and not in_journal(call)


def is_shared(call: Call) -> bool:
    named = (call.destination,) if call.is_nameless else (call.path, call.destination)
    scratch = all(not path or path.startswith(f"{BUS}/tmp/") for path in named)
    return not scratch and not call.kind.startswith("sync")


def publishes(call: Call) -> bool:
    """Whether it puts a record or a message in place."""
    return (
        call.kind in ("rename", "link", "exchange") and _inside(BUS, call) and not _inside(f"{BUS}/tmp", call)
    )


def ends_a_phase(call: Call) -> bool:
    """Whether it publishes, or releases a lock."""
    return publishes(call) or (call.kind in ("rename", "rmdir") and call.path.startswith(f"{BUS}/locks/"))


def bus(repository: Path) -> Scope:
    return Scope(repository, in_bus, is_shared)
