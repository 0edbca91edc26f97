"""An MCP server made with the official SDK. A Task's id says how its status is answered."""

from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("made-with-the-sdk")


@server.tool()
async def coordinate_agents_task_status(root: str, taskId: str, context: Context) -> dict[str, Any]:
    if taskId == "raises":
        raise ToolError("there is no such Task")
    if taskId == "pings":
        await context.session.send_ping()
    return {"ok": False, "error": {"code": "TASK_NOT_FOUND"}} if taskId == "refuses" else {"ok": True}


@server.tool(structured_output=False)
def coordinate_agents_task_stop(root: str, taskId: str) -> str:
    return '{"ok": true}'


server.run()
