"""The device append, in memory."""
