"""Ways to change the reference's queue, for the faults and the legal variants."""

from pathlib import Path

from busref.agentbus.queue import choices
from busref.harness import Harness
from busspec.agentbus.queue import layout, message
from tests import planting

FAULTS = {}
"""The rule that each factory breaks."""


class Hooked(Harness):
    """Lets a fault change a request before the reference sees it, or the files after it has answered."""

    def __init__(self):
        super().__init__()
        self.hooks = {}
        self.bus = None

    def handle(self, request):
        if request["op"] == "open":
            self.bus = Path(request["root"], layout.BUS)
        hook = self.hooks.get(request["op"].removeprefix("queue."))
        return hook(request, super().handle) if hook else super().handle(request)

    def change(self, verb, **fields):
        self.hooks[verb] = lambda request, real: real({**request, **fields})

    def after(self, verb, act):
        def hook(request, real):
            reply = real(request)
            if reply["ok"]:
                act(reply)
            return reply

        self.hooks[verb] = hook

    def forgive(self, verb, reason, **fields):
        def hook(request, real):
            reply = real(request)
            return {"ok": True, **fields} if reply.get("error") == reason else reply

        self.hooks[verb] = hook


def breaks(rule):
    def register(plant):
        def factory():
            harness = Hooked()
            plant(harness)
            return harness

        FAULTS[f"{plant.__module__}:{plant.__name__}"] = f"queue.{rule}"
        return factory

    return register


def wrap(owner, name, replacement):
    planting.wrap(owner, name, replacement)()


def rewrite_messages(old, new):
    wrap(message, "render", lambda real, *args: real(*args).replace(old, new))


def stale_when(decide):
    wrap(
        choices,
        "is_stale",
        lambda real, claim, now, after: decide(claim, real(claim, now, after), now, after),
    )
