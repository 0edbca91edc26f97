"""The Session verbs, as MCP tools. There are no tools for `resize` and `interrupt`."""

from buscheck.agentbus.mcp import Server
from buscheck.targets.replies import Json
from busspec import harness

TOOLS = ("open", "status", "inspect", "write", "read", "close")
RENAMED = {
    "session": "sessionId",
    "prompt": "initialPrompt",
    "max_lines": "maxLines",
    "max_bytes": "maxBytes",
    "timeout_ms": "timeoutMs",
}


def perform(server: Server, request: Json) -> Json:
    verb = request["op"].partition(".")[2]
    if verb not in TOOLS:
        return {"ok": False, "error": harness.UNSUPPORTED}
    arguments = {
        RENAMED.get(name, name): value for name, value in request.items() if name not in ("id", "op")
    }
    return server.tool(f"session_{verb}", **arguments)
