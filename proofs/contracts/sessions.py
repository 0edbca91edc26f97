"""The Session's states."""

from busref.agentbus.session import choices
from busspec.agentbus.session import lifecycle
from busspec.agentbus.session.state import Ending, Session
from busspec.judging import judge

LIVE = ("starting", "running", "busy", "idle")


def endings_are_allowed() -> bool:
    """What the reference records of a signal, and of each of the 256 exit codes, is what the spec allows.

    post: _
    """
    session = Session._make([None] * len(Session._fields))._replace(number=1)
    for code in (None, *range(256)):
        change = choices.ended(code, "SIGKILL" if code is None else None, closing=False)
        after = {"sessions": {1: {"ending": Ending(change["state"], change["exitCode"])}}}
        (verdict,) = judge(lifecycle.end(session, lifecycle.End(code)), after=after)
        if not verdict.held:
            return False
    return True


def running_process_is_live(typed_to: bool, quiet_ms: int) -> bool:
    """No input and no length of quiet ends a Session.

    post: _
    """
    return choices.live_state(typed_to, quiet_ms) in LIVE


def exit_decides_the_state(closing: bool) -> bool:
    """Of the 256 exit codes, only 0 leaves the Session `exited`, unless it was being closed.

    post: _
    """
    states = ["exited"] + 255 * ["exited" if closing else "failed"]
    changes = [choices.ended(code, None, closing=closing) for code in range(256)]
    return [(change["exitCode"], change["state"]) for change in changes] == list(enumerate(states))


def signal_fails_unless_closing(signal: str, closing: bool) -> bool:
    """A signal leaves the Session `failed`, with an error, unless it was being closed.

    pre: signal != ""
    post: _
    """
    change = choices.ended(None, signal, closing=closing)
    return change["state"] == ("exited" if closing else "failed") and (change["error"] is None) == closing


def reused_only_if_live_and_in_scope(state: str, root: str, agent: str, executable: str) -> bool:
    """A Session is reused exactly if it is live and has the same root, agent and executable.

    post: _
    """
    record = {"state": state, "cwd": "/a", "agent": "codex", "resolvedCommand": "/b"}
    in_scope = root == "/a" and agent == "codex" and executable == "/b"
    return choices.matches(record, root, agent, executable) == (state in LIVE and in_scope)


def closing_ends_in_a_kill(graceful: bool, timeout_ms: int) -> bool:
    """Closing interrupts first exactly if it is graceful, ends with SIGKILL, and waits 37 seconds at most.

    post: _
    """
    steps = choices.closing_steps(graceful, timeout_ms)
    waits = [wait_ms for _, wait_ms in steps]
    in_order = (steps[0][0] == "Ctrl-C") == graceful and steps[-1][0] == "SIGKILL"
    return in_order and min(waits) > 0 and sum(waits) <= 37_000
