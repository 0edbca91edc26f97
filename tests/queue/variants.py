"""Legal, though unlike the reference: none may be blamed for a *must*. Each is a factory for `--python`."""

import json
import os
import time

from busref.agentbus.queue import choices
from busref.agentbus.queue import claiming as claim_code
from busref.agentbus.queue import sending as send_code
from busref.agentbus.queue import states as state_code
from busspec.agentbus import instants, records
from busspec.agentbus.queue import claiming, locks, message, registry, sending, states
from busspec.refusal import Refused
from tests.queue.tampering import Hooked, rewrite_messages, stale_when, wrap


def lenient():
    """Takes every choice that leans towards accepting, and has no clock."""
    harness = Hooked()
    harness.after("hello", lambda reply: reply.update(capabilities=[]))
    harness.after(
        "wait",
        lambda reply: reply.update(path=reply["path"] and os.path.relpath(reply["path"], harness.bus.parent)),
    )
    wrap(
        registry,
        "is_portable_id",
        lambda real, text: isinstance(text, str) and registry.is_documented_id(text),
    )
    wrap(message, "fault", lambda real, parsed, *rest: None if parsed else real(parsed, *rest))
    state_code.watched = lambda config, agent: list(filter(None, [states.watched_implementer(config, agent)]))
    sending.name = lambda stamp, kind, message_id: f"{stamp}.{message_id[:20]}.md"
    send_code.new_uuid = lambda: os.urandom(32).hex()
    rewrite_messages(b"related_commit: \n", b"")
    records.pretty = lambda record: json.dumps(record, sort_keys=True).encode()
    return harness


def fussy():
    """Takes every choice that leans towards refusing, and never says why."""
    harness = Hooked()

    def ordinary_only(real, draft):
        if draft.type not in message.TYPES or not draft.subject.isprintable() or not draft.body.strip():
            raise Refused("bad-value", "not an ordinary message")
        return real(draft)

    def unexpired_only(real, store, config, path):
        lease = store.record(path.removeprefix(f"{store.directory}/") + claiming.LEASE_SUFFIX)
        if os.path.exists(path) and (claiming.expiry(lease) or 0) <= store.now():
            raise Refused("not-a-claim", "the lease has ended")
        return real(store, config, path)

    def anonymous(real, request):
        reply = real(request)
        return reply if reply["ok"] or reply["error"] == "unsupported" else {"ok": False, "error": "refused"}

    wrap(message, "tidy", ordinary_only)
    wrap(claim_code, "complete", unexpired_only)
    wrap(message, "parse", lambda real, data: real(data) if data.startswith(b"---\n") else None)
    wrap(harness, "handle", anonymous)
    wrap(
        choices,
        "renamed",
        lambda real, name, nonce: (
            f"{instants.stamp(time.time_ns() // 10**6)}-{nonce}{real(name, nonce)[-26:]}"
        ),
    )
    stale_when(lambda claim, stale, now, after: stale and now - claim.since >= after)
    return harness


def needs_the_lease():
    """Moves a claim whose lease is damaged, and only then gives up."""

    def complete(real, store, config, path):
        lease = store.record(path.removeprefix(f"{store.directory}/") + claiming.LEASE_SUFFIX)
        done = real(store, config, path)
        if lease is None:
            raise Refused("not-a-claim", "the lease cannot be read")
        return done

    wrap(claim_code, "complete", complete)
    return Hooked()


def strict_about_births():
    """Breaks a lock if either of its dates is from before its owner started, by however little."""

    def owner_of(real, record, dated, host, look_for, flocked):
        pid = locks.local_pid(record, host)
        process = pid and look_for(pid)
        if process and (process.started or 0) > min(dated, instants.read(record["acquired_at"])):
            return locks.Owner.REPLACED
        return real(record, dated, host, look_for, flocked)

    wrap(locks, "owner_of", owner_of)
    return Hooked()
