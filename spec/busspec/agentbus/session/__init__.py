"""The `session` profile: long-lived agent processes on terminals.

    caller ──> Manager ──socket──> Host ──terminal──> agent
                  └───> sessions/ID.json <───┘

The *Manager* is code in the calling process, and keeps nothing in memory. The *Host* is a detached process
that owns one agent process and outlives the caller. A Task may hold a Session's id, and never owns it.

Read the chapters in this order, after `envelope` and `redaction` one level up:

1. `state`: what there is to know of projects, Sessions and their processes.
2. `executables`: which program an agent is.
3. `adapters`: which arguments it gets.
4. `record`: the file that stands for a Session, and the Host's socket.
5. `lifecycle`: a Session's states, and how a process's end decides them.
6. `keyboard`: input.
7. `editors`: what full-screen agents need of a terminal.
8. `output`: reading, cursors and bounds.
9. `credentials`: what output never shows.
10. `opening`: reusing a Session, or starting one.
11. `closing`: ending one.
12. `hosts`: a Host whose caller has gone, that is slow, or that is gone itself.
13. `protocol`: what a Manager and a Host say to each other.
14. `invariants`: what holds between requests.

No verb reads a clock. Where one says that something happens, it has to happen in the end, and the state after is
the state once it has had time to.

The documents promise no error code, so any refusal meets a *must* that asks for one.
"""

from busspec import harness
from busspec.harness import Reply
from busspec.model import Clauses, Holds
from busspec.rules import Rule, should

ANSWERS = harness.answers("session")

CODES = should(
    "session.error.code",
    "A refused Session request carries the error code that the rule for that refusal names.",
    "the documents give one code, as an example; a Task stores the code, and callers act on it",
)


def refusal(rule: Rule, reply: Reply, *codes: str) -> Clauses:
    yield Holds(rule, not reply.ok, "a refusal", reply.__str__)
    yield from coded(reply, *codes)


def coded(reply: Reply, *codes: str) -> Clauses:
    if not reply.ok:
        yield Holds(CODES, reply.refused_with(*codes), " or ".join(codes), reply.__str__)
