"""Asking the spec what a request may do, with no implementation and no files. What `__all__` names is public.

    bus = Queue().then("send").then("wait", lease_seconds=60)
    print(bus.outcomes("recover"))

Nothing here says what is allowed. It lists what an implementation might do, right or wrong, and the verbs judge.
"""

from busspec.ask.device import Device
from busspec.ask.outcomes import Outcome
from busspec.ask.queue import Queue

__all__ = ["Device", "Outcome", "Queue"]
