"""The Task verbs, as MCP tools. There are none for the verbs that need a capability."""

from buscheck.agentbus.mcp import Server
from buscheck.targets.replies import Json
from busspec import harness

TOOLS = {
    **{verb: f"task_{verb}" for verb in ("create", "dispatch", "status", "review", "stop", "resume")},
    "recover-inspect": "recover_inspect",
}


def perform(server: Server, request: Json) -> Json:
    verb = request["op"].partition(".")[2]
    if verb not in TOOLS:
        return {"ok": False, "error": harness.UNSUPPORTED}
    arguments = {name: value for name, value in request.items() if name not in ("id", "op", "task")}
    return server.tool(
        TOOLS[verb], **arguments, **{"id" if verb == "create" else "taskId": request.get("task")}
    )
