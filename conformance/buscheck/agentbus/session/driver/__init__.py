"""`steps` has the steps, `core` the ways of acting and looking, and the other modules perform the steps."""

from buscheck.agentbus.session.driver import hosts, lifecycle, planting, streams
from buscheck.agentbus.session.driver.core import ProjectDriver


class SessionDriver(ProjectDriver):
    name = "session"
    steps = lifecycle.STEPS | streams.STEPS | hosts.STEPS | planting.STEPS
