"""The reference `.agent-bus` runtime. What `__all__` names is public; the modules below it are not."""

from typing import TYPE_CHECKING

from busspec.refusal import Refused

if TYPE_CHECKING:
    from busref.agentbus.graph.graphs import Graphs
    from busref.agentbus.queue.bus import Bus
    from busref.agentbus.task.tasks import Tasks

__all__ = ["Bus", "Graphs", "Refused", "Tasks"]

# Each would slow the start of the others' commands, so it is imported when it is asked for.
_LATER = {"Bus": "queue.bus", "Tasks": "task.tasks", "Graphs": "graph.graphs"}


def __getattr__(name: str) -> object:
    if name not in _LATER:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(__import__(f"{__name__}.{_LATER[name]}", fromlist=[name]), name)
