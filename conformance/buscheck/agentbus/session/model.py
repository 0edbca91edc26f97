"""The Session model. `world` holds its state, and the other modules hold its steps."""

from collections.abc import Callable, Mapping
from typing import ClassVar

from buscheck.agentbus.session import (
    activity,
    copying,
    ending,
    opening,
    pausing,
    planting,
    reading,
    starting,
    writing,
)
from buscheck.agentbus.session.world import World
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Model
from busspec.agentbus.session import lifecycle

STEPS: dict[str, Callable[[World, Step], None]] = {
    "configure": opening.configure,
    "switch": opening.switch,
    "open": opening.open_session,
    "damage-user-file": opening.damage_user_file,
    "unknown-adapter": starting.unknown_adapter,
    "no-program": starting.no_program,
    "status": ending.status,
    "restart": ending.restart,
    "end": ending.end,
    "close": ending.close,
    "busy": activity.keep_busy,
    "quiet": activity.leave_quiet,
    "pause": pausing.pause_host,
    "abandon": pausing.abandon_request,
    "copy": copying.use_copy,
    "write": writing.write,
    "edit-lines": writing.edit_lines,
    "resize": writing.resize,
    "interrupt": writing.interrupt,
    "print": reading.print_lines,
    "inspect": reading.inspect,
    "read": reading.read,
    "secret": reading.secret,
    "unknown": planting.ask_unknown,
    "record": planting.plant_record,
    "link": planting.link_record,
    "lost": planting.lose_host,
    "foreign": planting.name_foreign_endpoint,
}


class Sessions(Model):
    name = "session"
    plain: ClassVar[Mapping[str, Step]] = {
        "configure": {"args": [], "user": None},
        "open": {"prompt": None, "agent": "ann"},
        "close": {"answer": 0, "graceful": True},
        "pause": {"crowded": False, "verb": "status"},
        "write": {"times": 1, "text": "x", "submit": True},
        "print": {"lines": 3},
        "inspect": {"max_lines": None, "max_bytes": None},
        "read": {"max_lines": None, "max_bytes": None},
        "secret": {"how": "whole", "form": "password"},
        "record": {"then_open": False},
    }

    def start(self) -> None:
        self.world = World(self.trial)

    def apply(self, step: Step) -> None:
        STEPS[step["op"]](self.world, step)
        if any(not each.live for each in self.world.sessions):
            started = [run.name for run in self.world.strays()]
            self.trial.equal(lifecycle.NO_RETRY, "programs started unasked:", [], started)
