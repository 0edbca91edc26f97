"""Checks and drivers for the `.agent-bus` profiles."""
