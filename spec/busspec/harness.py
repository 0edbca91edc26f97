"""The harness protocol: how the suite talks to an implementation.

A request is one line of JSON and so is its reply, which repeats the request's `id`:

    {"id":1,"op":"hello","protocol":1}
    {"id":1,"ok":true,"name":"my-bus","version":"0.3","profiles":["queue"],"capabilities":["clock"]}
    {"id":2,"op":"open","root":"/tmp/trial"}
    {"id":2,"ok":true}
    {"id":3,"op":"queue.send","from":"codex","to":"nobody","type":"STOP","subject":"s","body":"b"}
    {"id":3,"ok":false,"error":"unknown-agent"}

`open` forgets everything held in memory and names the directory to work in. Other verbs are named
`profile.verb`. A reply that is not `ok` has an `error`, and may have a `detail` for people. The error is
one of the profile's reasons for refusing, or one of the three below.
"""

import re
from typing import Any

from busspec.model import Holds
from busspec.rules import Rule, must
from busspec.text import one_line, shown

PROTOCOL = 1

REFUSED = "refused"
"""Declined, for a reason that the harness cannot tell. It stands for any refusal."""

UNSUPPORTED = "unsupported"
"""The implementation lacks this feature. Its rules stay untested."""

BROKEN = "broken"
"""The implementation tried and failed. The operation may or may not have happened."""

STARTED = "started"
"""A harness may send `{"event":"started"}` as it starts. Over TCP or serial that shows a reset at once."""

MAX_LINE_BYTES = 32 * 1024 * 1024
MAX_NESTING = 64

CHECKSUM = "checksum"
"""A capability for a line that may damage bytes. Over TCP and serial every request is `sealed`.

A harness that has it seals its reply to a sealed request. From the first such request it performs none that is not
`intact`, until a `hello` with no `sum`; it may answer `{"event":"damaged"}`. A request whose sum is that of the one
before is a retry: it gets the same reply, and is not performed again. After a reset it answers a sealed request with
`{"event":"started"}` alone, until one is a `hello` or an `open`.
"""

DAMAGED = "damaged"


def sealed(line: bytes) -> bytes:
    """A JSON object with a last field `sum`: the CRC-32 of the bytes before that field's comma."""
    import zlib  # every command imports this module, and few seal a line

    body = line.removesuffix(b"}")
    return b'%s,"sum":"%08x"}' % (body, zlib.crc32(body))


def intact(line: bytes) -> bool:
    parts = re.fullmatch(rb'(.*),"sum":"[0-9a-f]{8}"\}', line, re.DOTALL)
    return parts is not None and sealed(parts[1] + b"}") == line


class Reply:
    """A result, or an `error`."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.fields.get(name, default)

    @property
    def ok(self) -> bool:
        return bool(self.fields["ok"])

    @property
    def error(self) -> str | None:
        return None if self.ok else str(self.fields["error"])

    def refused_with(self, *reasons: str) -> bool:
        """Whether this is a refusal for one of these reasons, or for one that the harness cannot tell."""
        return self.error in (*reasons, REFUSED)

    def __str__(self) -> str:
        if self.ok:
            return f"ok {shown({k: v for k, v in self.fields.items() if k not in ('id', 'ok')})}"
        detail = f" ({shown(self.fields['detail'])})" if self.get("detail") else ""
        unexplained = self.error in (BROKEN, REFUSED)
        return one_line(str(self.error) if unexplained else f"refused with {self.error}") + detail


def answers(profile: str) -> Rule:
    """The one rule that every profile has."""
    return must(
        f"{profile}.harness.answers",
        "No request kills or breaks the implementation: each ends in a result or a refusal.",
        "the harness protocol",
    )


def answered(rule: Rule, op: str, reply: Reply, *, may_break: bool = False) -> Holds:
    """`may_break` where the implementation was given cause to fail. Its verb then judges the reply."""
    return Holds(rule, may_break or reply.error != BROKEN, f"a result or a refusal from {op}", reply.__str__)


def died(rule: Rule, op: str, how: str) -> Holds:
    return Holds(rule, False, f"a reply to {op}", how)
