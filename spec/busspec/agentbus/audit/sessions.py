"""A Session keeps its record, and one that has ended stays as it ended.

The Manager and the Host both tell of it, and each only when it notices. So the events of a live Session have no
order, and one of them may come after its end.
"""

from busspec.agentbus.audit import facts
from busspec.agentbus.audit.facts import Remark, Step, Stored, Told, of_event
from busspec.agentbus.events import hooks
from busspec.agentbus.records import Record
from busspec.agentbus.session import record

ENDINGS = ("SESSION_EXITED", "SESSION_FAILED", "SESSION_CLOSED")
TYPES = ("SESSION_STARTING", "SESSION_STARTED", "SESSION_REUSED", "SESSION_BUSY", "SESSION_IDLE", *ENDINGS)


def follow(past: Told | None, event: Record, line: int) -> Step:
    data = event["data"]
    if event["type"] in ENDINGS and (state := facts.one_of(record.ENDED, data.get("state"))):
        return Told(line, state, None, _exit_code(data)), None
    return past or Told(line, "live"), None


def ending(bus: Stored, session_id: str, told: Told) -> Remark | None:
    """Each finding is doubtful: old records may be pruned, and a Host's last write may cross a Manager's."""
    if session_id not in bus.sessions and record.DIRECTORY not in bus.hidden:
        words = f"the Session {session_id} was {told.state}, and now has no record"
        return of_event(told.line, record.WRITTEN, words, is_doubtful=True)
    found = bus.sessions.get(session_id)
    if not found or told.state not in record.ENDED:
        return None
    code = _exit_code(found)
    if found["state"] != told.state:
        words = f"it is {found['state']}, and had already {told}"
    elif code and told.detail and code != told.detail:
        words = f"its exit code is {code}, but it {told} with {told.detail}"
    else:
        return None
    return Remark(record.path(session_id), None, hooks.TRUTHFUL, words, is_doubtful=True)


def _exit_code(holder: Record) -> str | None:
    code = holder.get("exitCode")
    return str(code) if type(code) is int and abs(code) < 2**32 else None
