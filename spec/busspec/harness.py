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

from busspec.rules import Rule, must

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


def answers(profile: str) -> Rule:
    """The one rule that every profile has."""
    return must(
        f"{profile}.harness.answers",
        "No request kills or breaks the implementation: each ends in a result or a refusal.",
        "the harness protocol",
    )
