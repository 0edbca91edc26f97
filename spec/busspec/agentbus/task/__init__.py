"""The `task` profile: one piece of work, from its specification to a release that a person approved.

    planner ──IMPLEMENT──> implementer ──IMPLEMENTATION_DONE──> reviewer ──REVIEW_APPROVED──> the user
                               ^                                    │                    RELEASE_APPROVED
                               └──────────CHANGES_REQUESTED─────────┘

Read the chapters in this order, after the `queue` profile and `envelope`:

1. `record`: the file that a Task is, and its roles.
2. `workflow`: the one table of transitions; stop and resume.
3. `letters`: how a message names a Task and a round.
4. `dispatch`: handing the work to the implementer.
5. `completion`: which `IMPLEMENTATION_DONE` counts.
6. `review`: the decision.
7. `release`: the gate that only the user opens.
8. `recovery`: the facts after something went wrong, and which claims are safe to take back.

The documents name the error codes but do not say which fault gets which, so any refusal will do where a
rule asks for one. The codes here are those that coordinate-agents gives.
"""

from busspec import harness

ANSWERS = harness.answers("task")
