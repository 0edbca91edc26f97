"""The sections of coordinate-agents' Task Graph v1 contract that the rules cite."""

from busspec.agentbus.sources import task_graph

INPUT = task_graph("Input")
VALIDATION = task_graph("Validation boundary")
CREATION = task_graph("Durable graph create, status, and inspect")
PREFLIGHT = task_graph("Read-only Graph Preflight")
EXECUTION = task_graph("Bounded parallel frontier execution")
RECOVERY = task_graph("Durable recovery, explicit resume, stop, and cleanup")
INTEGRATION = task_graph("Deterministic integration and aggregate review")
ACCEPTANCE = task_graph("Repository acceptance gate")
DISPATCH = task_graph("Subtask dispatch in an isolated Git worktree")
SCOPE = task_graph("Determinism and scope")
