"""The `.agent-bus` coordination runtime: a directory that agents share, with no server."""
