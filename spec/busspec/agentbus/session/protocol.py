"""The Host's socket, by which a Manager of one implementation can use the Host of another.

The documents name the operations and give no bytes. These are the ones that coordinate-agents speaks, with a few
optional fields. An implementation whose Sessions no other is to use may speak what it likes, and no rule judges it.
The schema is `session/host`, which has `OP.request` and `OP.reply` for each operation.

**Connecting.** The record's `endpoint` is a Unix stream socket, named by `record.socket_name`. If it is missing or
refuses the connection, the Host is gone: read the record again, since a Host records the end before it leaves. A
Host that does not answer is only slow. So bind the socket before publishing the record.

**Framing.** Each request and each reply is one JSON object, in UTF-8, and a line feed. Both sides take lines of up
to 1 MiB, and may hang up on longer ones. A Host serves several connections at once. A Manager keeps its side open
until it has the reply, and only then sends another request. Both ignore the fields that they do not know.

    {"id": "7", "op": "write", "input": "Go on."}
    {"id": "7", "ok": true, "result": {"state": "busy", "pid": 4242, ...}}
    {"id": "7", "ok": false, "error": {"code": "SESSION_WRITE_FAILED", "message": "..."}}

`id` is the Manager's choice, and comes back as it was. A line that is no request is refused, with a null `id` if it
gave none, and harms nothing. An error's `code` is any string, and `recoverable` is true where it is left out.

    op           fields                        result
    status       once, timeoutMs               the status
    read         cursor, maxLines, maxBytes    output, nextCursor, truncated, redacted, state: see `output`
    write        input, submit, once           the status, once the text is taken and perhaps before it is read
    resize       cols, rows                    the status
    interrupt                                  the status
    close        graceful, timeoutMs           the status, once the process has ended; then the Host leaves

Only `input`, `cols` and `rows` are required. `submit` and `graceful` are true unless they are given, and a null
`cursor` asks for the last output. A *status* has the record's `state`, `pid`, `lastActivityAt`, `exitCode`, `signal`
and `error` as they are now, and `cols`, `rows`, `outputCursor` and `bufferedBytes`. With `closing` true, the Session
takes no more input and is not reused. A Manager redacts the output, unless the Host says `redacted`.

**Keys.** A Manager can be killed between a `write` and its own note of it, so only the Host can know whether a text
was taken. A `write` may therefore carry a key, `once`. A Host takes one text for each key, and answers a repeat
with success. A first prompt has a key too, whether it is typed or is an argument. A Host remembers at least its last
1,024 keys.

While a keyed text has not been read whole, the status and the ended Session's record list it:

    "undelivered": {"KEY": {"state": "lost", "reason": "the agent ended before it had read it"}}

    waiting    it is being typed, or the agent has yet to listen; the Host ends this state in bounded time
    queued     the agent has read before and is at work; it gets the text when it next listens
    lost       the agent got none or a part, and will get no more

A `status` with `once` is answered as soon as that text is not `waiting`, or after `timeoutMs`.

All that concerns keys is optional. A Host that knows none types every text, lists none and answers at once. Its
Manager then has to keep a repeated dispatch from typing an order twice: `task.dispatch` says how.
"""

from busspec.agentbus.records import Record

WAITING, QUEUED, LOST, DELIVERED = "waiting", "queued", "lost", "delivered"
LONGEST_WAIT_MS = 30_000
"""A Host may cut a longer `timeoutMs` to this."""


def fate(status: Record, key: str) -> str:
    """What has become of a text that the Host took. One that is not listed counts as delivered."""
    match status.get("undelivered"):
        case {**listed} if isinstance(entry := listed.get(key), dict) and entry.get("state") in (
            WAITING,
            QUEUED,
            LOST,
        ):
            return str(entry["state"])
    return DELIVERED
