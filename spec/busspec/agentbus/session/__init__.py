"""The `session` profile: long-lived agent processes on terminals.

    caller ──> Manager ──socket──> Host ──terminal──> agent
                  └───> sessions/ID.json <───┘

The *Manager* is code in the calling process, and keeps nothing in memory. The *Host* is a detached process
that owns one agent process and outlives the caller. A Task may hold a Session's id, and never owns it.

Read the chapters in this order, after `envelope` and `redaction` one level up:

1. `executables`: which program an agent is.
2. `adapters`: which arguments it gets, and how `launch` runs it.
3. `record`: the file that stands for a Session, and the Host's socket.
4. `lifecycle`: opening, reuse, states and closing.
5. `keyboard`: input.
6. `output`: reading, cursors, bounds and redaction.

The documents give no Session error code, so any refusal meets a *must* that asks for one.
"""

from busspec import harness
from busspec.rules import SHARING, should

ANSWERS = harness.answers("session")

CODES = should(
    "session.error.code",
    "A refusal carries the code that its rule names.",
    f"{SHARING}: a Task stores the code",
)
