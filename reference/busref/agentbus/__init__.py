"""The reference `.agent-bus` runtime. What `__all__` names is public; the modules below it are not."""

from busref.agentbus.queue.bus import Bus
from busspec.refusal import Refused

__all__ = ["Bus", "Refused"]
