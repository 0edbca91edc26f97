"""The `graph` profile: one Task, split into subtasks that run side by side.

Each subtask gets a git worktree and a branch of its own. When all have a verified commit, these are
integrated in one more worktree, and that *aggregate* is what the reviewer judges:

    create ──> dispatch each subtask ──> integrate ──> review ──> APPROVED
                        ^                    │            │
                        └────── rework ──────┴────────────┘

Read the chapters in this order, after the `task` profile:

1. `definition`: the graph that a user writes, and `validate`.
2. `lifecycle`: the states of subtasks and of the graph, and the frontier.
3. `state`: all that the verbs speak of.
4. `record`: the file, the worktrees and the branches; `create`, and a restart.
5. `dispatch`: starting a subtask, and the bound on how many run.
6. `completion`: what makes a commit verified, and `recover`.
7. `integration`: building the aggregate.
8. `review`: judging it.
9. `recovery`: stop, cleanup, resume and rework.
10. `checkout`: what no operation may touch, and the release gate.
11. `operations`: what holds of every operation, and the invariants.
12. `past`: what the model remembers of each.

The promises and the formats are those of coordinate-agents' Task Graph v1, whose headings are in `sections`. Its
Intent Maps, scope audits and `graph-advance` are no part of this profile.
"""

from busspec import harness

ANSWERS = harness.answers("graph")
