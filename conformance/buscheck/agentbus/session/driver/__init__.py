"""`steps` has the steps, `core` the driver and its ways of looking, and the other modules perform the steps."""

from buscheck.agentbus.session.driver import hosts, lifecycle, planting, streams
from buscheck.agentbus.session.driver.core import SessionDriver

__all__ = ["SessionDriver", "hosts", "lifecycle", "planting", "streams"]
