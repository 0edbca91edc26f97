"""The documents that make the promises. All but the first are coordinate-agents' own files at f15fd3d."""

OVERVIEW = "coordinate-agents, Protocol and recovery"
PROTOCOL = "coordinate-agents, references/protocol.md"
SESSION_RUNTIME = "coordinate-agents, references/session-runtime.md"
MCP = "coordinate-agents, docs/mcp.md"
