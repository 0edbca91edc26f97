"""The `task` profile: one piece of work, from its specification to a release that a person approved.

    planner ──IMPLEMENT──> implementer ──IMPLEMENTATION_DONE──> reviewer ──REVIEW_APPROVED──> the user
                               ^                                    │                    RELEASE_APPROVED
                               └──────────CHANGES_REQUESTED─────────┘

Read the chapters in this order, after the `queue` profile and `envelope`:

1. `state`: what there is to speak of.
2. `record`: the file that a Task is, its roles, and `create`.
3. `workflow`: the one table of transitions.
4. `letters`: how a message names a Task and a round.
5. `completion`: which `IMPLEMENTATION_DONE` counts, and `status`.
6. `dispatch`: handing the work to the implementer.
7. `review`: the decision.
8. `stopping`: `stop`, `error` and `resume`.
9. `release`: the gate that only the user opens.
10. `recovery`: which claims are safe to take back, and the facts after something went wrong.
11. `requests`: each verb as a whole request, with what every request has to keep.
12. `invariants`: what the files alone show.
13. `hooks`: a request that comes from a git hook.

The documents name the error codes but do not say which fault gets which, so any refusal will do where a
rule asks for one. The codes here are those that coordinate-agents gives.
"""

from busspec import harness

ANSWERS = harness.answers("task")
