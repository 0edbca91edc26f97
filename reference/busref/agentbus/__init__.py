"""The reference `.agent-bus` runtime. What `__all__` names is public; the modules below it are not."""

from importlib import import_module
from typing import TYPE_CHECKING

from busref.agentbus.queue.bus import Bus
from busspec.refusal import Refused

if TYPE_CHECKING:
    from busref.agentbus.graph.graphs import Graphs
    from busref.agentbus.task.tasks import Tasks

__all__ = ["Bus", "Graphs", "Refused", "Tasks"]

# These would slow the start of every queue command, so they are imported when they are asked for.
_LATER = {"Tasks": "busref.agentbus.task.tasks", "Graphs": "busref.agentbus.graph.graphs"}


def __getattr__(name: str) -> object:
    if name not in _LATER:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LATER[name]), name)
