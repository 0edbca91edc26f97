"""The reference `.agent-bus` runtime."""
