"""Planted faults in what surrounds the mail. Each is a factory for `--python`."""

import os
import shutil
from pathlib import Path

from busref import disk
from busref.agentbus import locks as held_locks
from busref.agentbus import owners
from busref.agentbus.queue import choices, setup
from busref.agentbus.queue import claiming as claim_code
from busref.agentbus.queue import states as state_code
from busref.agentbus.store import Store
from busspec.agentbus import instants, records
from busspec.agentbus.queue import layout, locks, registry, states
from busspec.refusal import Refused
from tests.queue.tampering import breaks, wrap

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


# Locks.


@breaks("lock.live")
def old_locks_taken_from_the_living(harness):
    wrap(
        choices, "abandoned", lambda real, owner, age, stale: age > locks.STALE_MS or real(owner, age, stale)
    )


@breaks("lock.live")
def other_lock_names(harness):
    claim_code.queue_lock = lambda agent: f"inbox-{agent}"


@breaks("lock.young")
def ownerless_locks_taken_at_once(harness):
    choices.abandoned = lambda owner, age, stale: owner is not locks.Owner.ALIVE


@breaks("lock.stale")
def never_takes_a_lock_over(harness):
    choices.abandoned, locks.TIMEOUT_MS = lambda owner, age, stale: False, 50


@breaks("lock.dead")
def waits_out_dead_owners(harness):
    choices.abandoned, locks.TIMEOUT_MS = (
        lambda owner, age, stale: owner is not locks.Owner.ALIVE and age > 30_000,
        50,
    )


@breaks("lock.released")
def queue_lock_never_released(harness):
    def release(real, lock):
        if lock.descriptor is not None and lock.path.startswith("locks/queue-"):
            return os.close(lock.descriptor)
        return real(lock)

    wrap(held_locks, "_release", release)


@breaks("lock.live")
def stopped_owners_taken_for_dead(harness):
    wrap(owners, "look_for", lambda real, pid: None if owners.is_stopped(pid) else real(pid))


@breaks("lock.zombie")
def zombies_taken_for_living(harness):
    wrap(owners, "look_for", lambda real, pid: (found := real(pid)) and found._replace(is_zombie=False))
    locks.TIMEOUT_MS = 50


@breaks("lock.reused-pid")
def any_process_with_the_pid_is_the_owner(harness):
    wrap(owners, "look_for", lambda real, pid: (found := real(pid)) and found._replace(started=None))
    locks.TIMEOUT_MS = 50


@breaks("lock.future")
def waits_for_the_clock_to_catch_up(harness):
    wrap(choices, "abandoned", lambda real, owner, age, stale: real(owner, max(age, 0), stale))
    locks.TIMEOUT_MS = 50


@breaks("wait.locked")
def a_held_lock_is_no_mail(harness):
    harness.forgive("wait", "lock-timeout", path=None)
    locks.TIMEOUT_MS = 50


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
