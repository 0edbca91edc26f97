"""The `graph` profile: one Task, split into subtasks that run side by side.

Each subtask gets a git worktree and a branch of its own. When all have a verified commit, these are
integrated in one more worktree, and that *aggregate* is what the reviewer judges:

    create ──> dispatch each subtask ──> integrate ──> review ──> APPROVED
                        ^                    │            │
                        └────── rework ──────┴────────────┘

Read the chapters in this order, after the `task` profile:

1. `definition`: the graph that a user writes, and its validation.
2. `states`: the states of subtasks and of the graph, and the frontier.
3. `record`: the file, the worktrees and the branches.
4. `dispatch`: starting a subtask, and the bound on how many run.
5. `completion`: what makes a commit verified.
6. `integration`: building the aggregate.
7. `review`: judging it, and what no graph operation may touch.
8. `recovery`: stop, resume, rework and cleanup.

The documents give graphs one sentence, so few rules here are a *must*. The formats are those of
coordinate-agents' Task Graph v1. Functions take a record and return a new one.
"""

from busspec import harness

ANSWERS = harness.answers("graph")
