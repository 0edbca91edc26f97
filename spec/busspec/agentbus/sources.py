"""The documents of coordinate-agents that make the promises. Each function cites a section by its heading.

`task_graph` and `event_journal` are as of commit 0dd998a, and the other files as of f15fd3d.
"""


def overview(section: str) -> str:
    return f"coordinate-agents, Protocol and recovery: {section}"


def protocol(section: str) -> str:
    return f"coordinate-agents, references/protocol.md: {section}"


def session_runtime(section: str) -> str:
    return f"coordinate-agents, references/session-runtime.md: {section}"


def mcp(section: str) -> str:
    return f"coordinate-agents, docs/mcp.md: {section}"


def task_graph(section: str) -> str:
    return f"coordinate-agents, docs/task-graph-v1.md: {section}"


def event_journal(section: str) -> str:
    return f"coordinate-agents, docs/event-journal.md: {section}"
