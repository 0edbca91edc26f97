"""Planted faults on a message's way. Each is a factory for `--python`."""

import json
import os
import shutil
import time

from busref.agentbus.queue import choices, setup
from busref.agentbus.queue import claiming as claim_code
from busref.agentbus.queue import recovery as recover_code
from busref.agentbus.queue import sending as send_code
from busref.agentbus.queue import states as state_code
from busref.agentbus.store import Store
from busspec.agentbus import instants
from busspec.agentbus.queue import claiming, layout, message, names, recovery, registry, sending, states
from busspec.refusal import Refused
from tests.queue.tampering import breaks, rewrite_messages, stale_when, wrap

# Sending.


@breaks("send.publishes")
def delivered_to_the_sender(harness):
    harness.hooks["send"] = lambda request, real: real({**request, "to": request["from"]})


@breaks("send.deliverable")
def type_not_cut_in_names(harness):
    sending.name = lambda stamp, kind, message_id: f"{stamp}-{kind}-{message_id[:12]}.md"
    names.fits = lambda name: True


@breaks("message.name")
def stamps_in_local_time(harness):
    os.environ["TZ"] = "XST-5"
    time.tzset()
    wrap(
        instants, "next_stamp", lambda real, now, names: real(now + time.localtime().tm_gmtoff * 1000, names)
    )


@breaks("message.header")
def commit_left_out(harness):
    harness.change("send", related_commit="")


@breaks("message.body")
def body_stripped(harness):
    wrap(message, "tidy", lambda real, draft: real(draft._replace(body=draft.body.strip())))


@breaks("message.id")
def constant_id(harness):
    send_code.new_uuid = lambda: "a" * 32


@breaks("message.one-line")
def subject_written_raw(harness):
    wrap(message, "tidy", lambda real, draft: real(draft)._replace(subject=draft.subject))
    message._quoted = lambda text: f'"{text}"'


@breaks("message.yaml")
def backslash_not_escaped(harness):
    rewrite_messages(b"\\\\", b"\\")


@breaks("message.yaml")
def quoted_as_json(harness):
    message._quoted = lambda text: json.dumps(text, ensure_ascii=False)


@breaks("dedupe.once")
def processed_not_searched(harness):
    wrap(
        send_code,
        "_with_id",
        lambda real, s, i, paths: real(s, i, (p for p in paths if "/processed/" not in p)),
    )


@breaks("dedupe.once")
def recovered_name_not_followed(harness):
    wrap(send_code, "_with_id", lambda real, s, i, paths: real(s, i, (p for p in paths if "-r" not in p)))


@breaks("dedupe.scope")
def keys_ignore_case(harness):
    wrap(sending, "key_hash", lambda real, draft: real(draft._replace(dedupe_key=draft.dedupe_key.lower())))


@breaks("dedupe.record")
def record_under_another_name(harness):
    sending.record_path = lambda hashed: f"dedupe/{hashed[:32]}.json"


@breaks("dedupe.rebuilt")
def trusts_only_the_record(harness):
    wrap(
        send_code,
        "_earlier",
        lambda real, store, to, hashed, recorded: recorded and real(store, to, hashed, recorded),
    )


# Claiming and completing.


@breaks("claim.moves")
def claims_by_copy(harness):
    def copy(real, store, source, destination):
        return (
            shutil.copy(store.path(source), store.path(destination))
            if "/new/" in source
            else real(store, source, destination)
        )

    wrap(Store, "move", copy)


@breaks("claim.empty")
def offers_a_claim_again(harness):
    def again(reply):
        reply["path"] = reply["path"] or next(map(str, harness.bus.glob("inbox/*/processing/*.md")), None)

    harness.after("wait", again)


@breaks("claim.oldest")
def newest_first(harness):
    wrap(claiming, "in_order", lambda real, names: real(names)[::-1])


@breaks("claim.as-sent")
def trusts_the_clock(harness):
    instants.next_stamp = lambda now, names: instants.stamp(now)


@breaks("claim.same-name")
def overwrites_namesakes(harness):
    claim_code._free_name = lambda store, agent, name, stages: name


@breaks("claim.lease")
def lease_in_the_wrong_unit(harness):
    wrap(claiming, "lease", lambda real, now, lease_ms, *rest: real(now, lease_ms // 1000, *rest))


@breaks("claim.endless-lease")
def lease_overflows(harness):
    wrap(
        claiming,
        "lease",
        lambda real, now, ms, *rest: real(now, ms, *rest) | ({"expires_at": None} if ms > 1e12 else {}),
    )


@breaks("message.read")
def unknown_field_quarantined(harness):
    wrap(
        message,
        "fault",
        lambda real, parsed, *rest: "odd" if parsed and len(parsed.fields) > 8 else real(parsed, *rest),
    )


@breaks("quarantine.encoding")
def utf_16_said_to_have_no_header(harness):
    message._why_no_header = lambda data: message.NO_HEADER


@breaks("message.crlf")
def line_feeds_only(harness):
    wrap(message, "parse", lambda real, data: None if data.startswith(b"---\r") else real(data))


@breaks("message.any-name")
def stamped_names_only(harness):
    wrap(layout, "is_message", lambda real, name: real(name) and name[0].isdigit())


@breaks("message.any-name")
def no_room_made_for_the_lease(harness):
    names.fits = lambda name: True


@breaks("wait.wakes")
def sleeps_through_the_timeout(harness):
    def doze(request, real):
        reply = real({**request, "timeout_seconds": 0})
        time.sleep(0 if reply.get("path") else request["timeout_seconds"])
        return reply

    harness.hooks["wait"] = doze


@breaks("wait.last-look")
def no_look_at_the_deadline(harness):
    def poll(request, real):
        slow = request.get("poll_seconds", 0) > request["timeout_seconds"]
        return real({**request, "timeout_seconds": 0} if slow else request)

    harness.hooks["wait"] = poll


@breaks("wait.error")
def reviewer_does_not_watch(harness):
    wrap(
        states,
        "watched_implementer",
        lambda real, c, agent: real(c, agent) if agent == c["workflow"]["planner"] else None,
    )


@breaks("wait.unaffected")
def everyone_watches_everyone(harness):
    state_code.watched = lambda config, agent: registry.agent_ids(config)


@breaks("quarantine.unparsable")
def bad_files_deleted(harness):
    harness.after("wait", lambda _: [path.unlink() for path in harness.bus.glob("quarantine/*/*.md")])


@breaks("quarantine.invalid")
def date_not_checked(harness):
    wrap(message, "fault", lambda real, *args: None if real(*args) == "invalid created_at" else real(*args))


@breaks("quarantine.explained")
def no_error_record(harness):
    harness.after("wait", lambda _: [path.unlink() for path in harness.bus.glob("quarantine/*/*.error.json")])


@breaks("quarantine.goes-on")
def gives_up_after_a_bad_file(harness):
    def give_up(real, store, agent, name, stages, *rest):
        path = real(store, agent, name, stages, *rest)
        if layout.QUARANTINE in stages:
            raise Refused("bad-value", "a bad message")
        return path

    wrap(claim_code, "_advance", give_up)


@breaks("quarantine.innocent")
def damaged_registry_has_no_agents(harness):
    wrap(
        setup,
        "read_config",
        lambda real, store: real(store) if store.record(layout.CONFIG) else {"agents": []},
    )


@breaks("complete.moves")
def completed_messages_deleted(harness):
    harness.after("complete", lambda reply: os.unlink(reply["path"]))


@breaks("complete.lease")
def lease_left_after_complete(harness):
    wrap(Store, "remove", lambda real, store, path: path.endswith(claiming.LEASE_SUFFIX) or real(store, path))


@breaks("complete.idempotent")
def second_complete_refused(harness):
    refusal = {"ok": False, "error": "not-a-claim"}
    harness.hooks["complete"] = lambda request, real: (
        real(request) if os.path.exists(request["path"]) else refusal
    )


@breaks("complete.claimed-only")
def missing_claim_counts_as_done(harness):
    harness.forgive("complete", "not-a-claim", path="")


@breaks("complete.fenced")
def recovery_keeps_the_name(harness):
    choices.renamed = lambda name, nonce: name


# Recovering.


@breaks("recover.expired")
def never_recovers_a_leased_claim(harness):
    stale_when(lambda claim, stale, now, after: stale and claim.expires_at is None)


@breaks("recover.prompt")
def expired_claims_must_be_old_too(harness):
    stale_when(lambda claim, stale, now, after: stale and now - claim.since >= after)


@breaks("recover.live")
def leases_end_a_minute_early(harness):
    stale_when(lambda claim, stale, now, after: stale or (claim.expires_at or now + 10**9) - now < 60_000)


@breaks("recover.unleased")
def needs_a_lease_to_recover(harness):
    stale_when(lambda claim, stale, now, after: stale and claim.expires_at is not None)


@breaks("recover.patient")
def no_lease_means_stale(harness):
    stale_when(lambda claim, stale, now, after: stale or claim.expires_at is None)


@breaks("recover.scope")
def recovers_everyone(harness):
    harness.change("recover", agent=None)


@breaks("recover.lease")
def lease_left_after_recover(harness):
    recover_code._drop_orphaned_leases = lambda store, agent: None


@breaks("recover.reported")
def reports_the_old_name(harness):
    wrap(recovery, "recovered_message", lambda real, agent, name, prior: real(agent, prior, prior))


@breaks("recover.repeatable")
def names_grow_for_ever(harness):
    choices.renamed = lambda name, nonce: f"{name[:-3]}-r{nonce}.md"
    names.fits = lambda name: True
