"""`steps` has the steps, `core` the ways of acting and looking, and the other modules perform the steps."""

from collections.abc import Hashable, Mapping

from buscheck.agentbus.session.driver import full_screen, hosts, lifecycle, planting, streams
from buscheck.agentbus.session.driver import steps as do
from buscheck.agentbus.session.driver.core import ProjectDriver
from buscheck.engine import typed_steps


class SessionDriver(ProjectDriver):
    name = "session"
    steps = lifecycle.STEPS | streams.STEPS | full_screen.STEPS | hosts.STEPS | planting.STEPS

    def phases(self) -> Mapping[Hashable, str]:
        """Each agent's newest Session in each project."""
        sessions = self.state.sessions.values()
        return {(each.root, each.agent): each.ending.state if each.ending else "live" for each in sessions}

    def touches(self, step: typed_steps.Record) -> tuple[str, Hashable] | None:
        here, manner = self.state.here, getattr(step, "answer", getattr(step, "code", ""))
        agent = step.agent if isinstance(step, do.Open) else here[0].agent if here else None
        verb = f"{typed_steps.as_json(step)['op']} {bool(manner) if isinstance(manner, int) else manner}"
        return verb.strip(), (self.state.root, agent)
