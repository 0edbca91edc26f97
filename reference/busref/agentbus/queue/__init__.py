"""The reference queue. `busref.agentbus.Bus` is its public face."""
