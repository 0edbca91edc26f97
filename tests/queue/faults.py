"""The reference with one fault planted in it, for each rule. Each is a factory for `--python`."""

import json
import os
import shutil
import time
from pathlib import Path

from busref import disk
from busref.agentbus import locks as held_locks
from busref.agentbus.queue import claiming as claim_code
from busref.agentbus.queue import recovery as recover_code
from busref.agentbus.queue import sending as send_code
from busref.agentbus.queue import setup
from busref.agentbus.queue import states as state_code
from busref.agentbus.store import Store
from busref.harness import Harness
from busspec.agentbus import instants, records
from busspec.agentbus.queue import claiming, layout, locks, message, recovery, registry, sending, states
from busspec.refusal import Refused

FAULTS = {}


class Hooked(Harness):
    """Lets a fault change a request before the reference sees it, or the files after it has answered."""

    def __init__(self):
        super().__init__()
        self.hooks = {}
        self.bus = None

    def handle(self, request):
        if request["op"] == "open":
            self.bus = Path(request["root"], layout.BUS)
        hook = self.hooks.get(request["op"].removeprefix("queue."))
        return hook(request, super().handle) if hook else super().handle(request)

    def change(self, verb, **fields):
        self.hooks[verb] = lambda request, real: real({**request, **fields})

    def after(self, verb, act):
        def hook(request, real):
            reply = real(request)
            if reply["ok"]:
                act(reply)
            return reply

        self.hooks[verb] = hook

    def forgive(self, verb, reason, **fields):
        def hook(request, real):
            reply = real(request)
            return {"ok": True, **fields} if reply.get("error") == reason else reply

        self.hooks[verb] = hook


def breaks(rule):
    def register(plant):
        def factory():
            harness = Hooked()
            plant(harness)
            return harness

        FAULTS[plant.__name__] = f"queue.{rule}"
        return factory

    return register


def wrap(owner, name, replacement):
    """Replace a function with one that gets the original as its first argument."""
    real = getattr(owner, name)
    setattr(owner, name, lambda *args, **named: replacement(real, *args, **named))


def rewrite_messages(old, new):
    wrap(message, "render", lambda real, *args: real(*args).replace(old, new))


def stale_when(decide):
    wrap(
        recovery,
        "is_stale",
        lambda real, claim, now, after: decide(claim, real(claim, now, after), now, after),
    )


# The layout and the registry.


@breaks("harness.answers")
def dies_on_a_second_claim(harness):
    harness.after(
        "wait", lambda _: len(list(harness.bus.glob("inbox/*/processing/*.md"))) > 1 and os._exit(9)
    )


@breaks("harness.answers")
def throws_on_status(harness):
    state_code.status = None


@breaks("setup.creates")
def no_quarantine_directory(harness):
    harness.after("init", lambda _: shutil.rmtree(harness.bus / "quarantine"))


@breaks("setup.idempotent")
def init_resets_the_registry(harness):
    harness.after(
        "init", lambda _: (harness.bus / layout.CONFIG).write_bytes(records.pretty(registry.DEFAULT))
    )


@breaks("setup.repairs")
def directories_made_only_at_first(harness):
    wrap(setup, "prepare", lambda real, s: setup.read_config(s) if s.exists(layout.CONFIG) else real(s))


@breaks("setup.excluded")
def not_excluded_from_git(harness):
    layout.exclude_addition = lambda existing: b""


@breaks("layout.strangers")
def recover_sweeps_other_files(harness):
    harness.after(
        "recover", lambda _: [path.unlink() for path in harness.bus.glob("inbox/*/processing/*.txt")]
    )


@breaks("message.kept")
def status_prunes_the_archive(harness):
    harness.after("status", lambda _: [path.unlink() for path in harness.bus.glob("inbox/*/processed/*.md")])


@breaks("restart.survives")
def start_up_requeues_claims(harness):
    def requeue(_):
        for path in harness.bus.glob("inbox/*/processing/*.md"):
            path.rename(path.parent.parent / "new" / path.name)

    harness.after("open", requeue)


@breaks("link.plain")
def publishes_by_link(harness):
    harness.after("send", lambda reply: os.link(reply["path"], disk.scratch_name(f"{harness.bus}/tmp")))


@breaks("link.directory")
def follows_linked_directories(harness):
    Store.ensure_directories = lambda store, *paths: [disk.make_directory(store.path(each)) for each in paths]


@breaks("link.symbolic")
def reads_through_symbolic_links(harness):
    wrap(
        Store,
        "read",
        lambda real, s, p, *n: Path(s.path(p)).read_bytes() if os.path.islink(s.path(p)) else real(s, p, *n),
    )


@breaks("link.hard")
def reads_hard_links(harness):
    wrap(
        Store,
        "read",
        lambda real, s, p, *n: real(s, p, *n) if os.path.islink(s.path(p)) else Path(s.path(p)).read_bytes(),
    )


@breaks("clean.confirmed")
def confirmation_in_any_case(harness):
    wrap(setup, "clean", lambda real, store, words: real(store, words.upper()))


@breaks("clean.removes")
def clean_deletes_by_glob(harness):
    harness.after("clean", lambda _: [path.unlink() for path in harness.bus.parent.glob(".agent-bus*")])


@breaks("clean.damaged")
def clean_reads_the_registry(harness):
    wrap(setup, "clean", lambda real, store, words: (setup.read_config(store), real(store, words)))


@breaks("agent.id")
def ids_of_65_characters(harness):
    wrap(registry, "is_documented_id", lambda real, text: real(text[:64]) and len(text) < 66)


@breaks("agent.id")
def id_pattern_forgives_a_line_feed(harness):
    wrap(registry, "is_documented_id", lambda real, text: real(text.removesuffix("\n")))


@breaks("agent.known")
def sender_not_checked(harness):
    wrap(registry, "require", lambda real, config, *agents: real(config, agents[-1]))


@breaks("agent.added")
def arguments_dropped(harness):
    harness.change("agent-add", args=None)


@breaks("agent.unique")
def adding_again_succeeds(harness):
    harness.forgive("agent-add", "duplicate-agent")


@breaks("agent.command")
def made_up_command(harness):
    wrap(
        registry,
        "entry",
        lambda real, agent, adapter, command, args: real(agent, adapter, command or "add", args),
    )


@breaks("config.read")
def unknown_keys_refused(harness):
    def strict(real, data):
        if set(real(data)) - set(registry.DEFAULT):
            raise Refused("bad-config", "unknown key")
        return real(data)

    wrap(registry, "parse", strict)


@breaks("config.kept")
def damaged_registry_replaced(harness):
    def heal(real, store):
        if store.record(layout.CONFIG) is None:
            store.publish_record(layout.CONFIG, registry.DEFAULT)
        return real(store)

    wrap(setup, "read_config", heal)


@breaks("config.damaged")
def version_not_checked(harness):
    wrap(registry, "_check", lambda real, config: real({**config, "version": 1}))


@breaks("config.extra-keys")
def rewrite_drops_unknown_keys(harness):
    wrap(
        registry,
        "with_agent",
        lambda real, config, added: real({key: config[key] for key in registry.DEFAULT}, added),
    )


# Sending.


@breaks("send.publishes")
def delivered_to_the_sender(harness):
    harness.hooks["send"] = lambda request, real: real({**request, "to": request["from"]})


@breaks("send.deliverable")
def type_not_cut_in_names(harness):
    sending.name = lambda stamp, kind, message_id: f"{stamp}-{kind}-{message_id[:12]}.md"
    sending.fits = lambda name: True


@breaks("message.name")
def stamps_in_local_time(harness):
    os.environ["TZ"] = "XST-5"
    time.tzset()
    instants.next_stamp = lambda now, names: time.strftime("%Y%m%d%H%M%S000", time.localtime(now / 1000))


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


@breaks("message.crlf")
def line_feeds_only(harness):
    wrap(message, "parse", lambda real, data: None if data.startswith(b"---\r") else real(data))


@breaks("message.any-name")
def stamped_names_only(harness):
    wrap(layout, "is_message", lambda real, name: real(name) and name[0].isdigit())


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
    sending.renamed = lambda name, nonce: name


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
    sending.renamed = lambda name, nonce: f"{name[:-3]}-r{nonce}.md"
    sending.fits = lambda name: True


# Locks.


@breaks("lock.live")
def old_locks_taken_from_the_living(harness):
    wrap(locks, "abandoned", lambda real, owner, age, stale: age > locks.STALE_MS or real(owner, age, stale))


@breaks("lock.live")
def other_lock_names(harness):
    claim_code.queue_lock = lambda agent: f"inbox-{agent}"


@breaks("lock.young")
def ownerless_locks_taken_at_once(harness):
    locks.abandoned = lambda owner, age, stale: owner is not locks.Owner.ALIVE


@breaks("lock.stale")
def never_takes_a_lock_over(harness):
    locks.abandoned, locks.TIMEOUT_MS = lambda owner, age, stale: False, 50


@breaks("lock.dead")
def waits_out_dead_owners(harness):
    locks.abandoned, locks.TIMEOUT_MS = (
        lambda owner, age, stale: owner is not locks.Owner.ALIVE and age > 30_000,
        50,
    )


@breaks("lock.released")
def queue_lock_never_released(harness):
    wrap(held_locks, "_discard", lambda real, store, name: name.startswith("queue-") or real(store, name))


# States.


@breaks("state.appended")
def details_dropped(harness):
    harness.change("state", details="")


@breaks("state.append-only")
def keeps_only_five_states(harness):
    harness.after(
        "state", lambda reply: [p.unlink() for p in sorted(Path(reply["path"]).parent.iterdir())[:-5]]
    )


@breaks("state.known")
def any_state_taken(harness):
    states.STATES = (*states.STATES, "BUSY")


@breaks("state.current")
def oldest_state_shown(harness):
    wrap(states, "current", lambda real, agent, names, read: real(agent, sorted(names)[:1], read))


@breaks("state.damaged")
def damaged_state_hides_the_rest(harness):
    wrap(states, "current", lambda real, agent, names, read: real(agent, sorted(names)[-1:], read))


@breaks("state.last-wins")
def state_trusts_the_clock(harness):
    instants.next_stamp = lambda now, names: instants.stamp(now)


@breaks("status.counts")
def leases_counted_as_messages(harness):
    def miscount(reply):
        for agent, counts in reply["queues"].items():
            counts["processing"] = len(os.listdir(harness.bus / layout.folder(agent, layout.PROCESSING)))

    harness.after("status", miscount)


# Legal, though unlike the reference. None of these may be blamed for a *must*.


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
        if os.path.exists(path) and (recovery.expiry(lease) or 0) <= store.now():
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
        sending,
        "renamed",
        lambda real, name, nonce: (
            f"{instants.stamp(time.time_ns() // 10**6)}-{nonce}{real(name, nonce)[-26:]}"
        ),
    )
    stale_when(lambda claim, stale, now, after: stale and now - claim.since >= after)
    return harness
