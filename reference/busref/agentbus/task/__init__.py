"""The reference Tasks. `busref.agentbus.Tasks` is their public face."""
