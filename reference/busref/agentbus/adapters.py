"""What another package needs to write an adapter, which it registers in the group `busref.adapters`."""

from busspec.agentbus.session.adapters import Activation, Adapter, Policy

__all__ = ["Activation", "Adapter", "Policy"]
