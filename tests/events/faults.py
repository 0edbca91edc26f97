"""Faults planted in the reference journal, each under the rule that it breaks."""

import os
from itertools import count, takewhile

from busref import disk
from busref.agentbus.events import append_lock, choices, journal, lines, reading, verbs
from busref.agentbus.queue import claiming
from busref.agentbus.queue.bus import Bus
from busref.agentbus.session import manager
from busref.agentbus.store import Store
from busspec.agentbus.events import hooks, layout, record
from busspec.agentbus.events import journal as rules
from tests.planting import put, serve, together, wrap


def silent(*prefixes):
    def write(original, store, drafted):
        return None if drafted["type"].startswith(prefixes) else original(store, drafted)

    return wrap(journal, "write", write)


def numbered(change):
    return wrap(record, "numbered", lambda original, *given: change(original(*given)))


def keeps_only_the_last(write, store, drafted):
    event = write(store, drafted)
    with open(store.path(rules.JOURNAL), "rb") as file:
        kept = file.readlines()[-1]
    store.publish(rules.JOURNAL, kept, 0o600)
    return event


def replays_the_journal(status, bus):
    for event in reading.recent(bus.store, 100):
        for name in bus.store.names("inbox/impl/new"):
            if event["type"] == hooks.PROCESSED and event["messageId"][:12] in name:
                bus.store.move(f"inbox/impl/new/{name}", f"inbox/impl/processed/{name}")
    return status(bus)


def forgets_claims(status, bus):
    for name in [] if bus.store.exists(rules.JOURNAL) else bus.store.names("inbox/impl/processing"):
        bus.store.remove(f"inbox/impl/processing/{name}")
    return status(bus)


def unrecorded_session():
    """The Host is another process, out of a patch's reach, so what it appends is taken back."""

    def perform(original, store, *given, **named):
        result = original(store, *given, **named)
        if store.exists(rules.JOURNAL):
            with open(store.path(rules.JOURNAL), "r+b") as file:
                file.truncate(sum(len(line) for line in file if b'"SESSION_' not in line))
        return result

    wrap(manager, "close", perform)()


def reads_and_notes(read, store, query):
    journal.append(store, "READ")
    return read(store, query)


def tells_too_soon(claim, store, agent, lease_ms):
    path = claim(store, agent, lease_ms)
    journal.message_at(store, hooks.PROCESSED, agent, path.removeprefix(store.path("")))
    return path


def raw_when_deep(sanitized, value, depth):
    return value if depth == choices.MAX_DEPTH else sanitized(value, depth)


def looks_back_a_little(walk, descriptor, end, *sieve):
    return takewhile(lambda found: found[0] >= end - 2**16, walk(descriptor, end, *sieve))


def checks_only_what_exists(open_to_append, path, *rest):
    return open_to_append(path if os.path.exists(path) else os.path.realpath(path), *rest)


def trusts_the_directory(ensure, store, *paths):
    if paths != (rules.DIRECTORY,) or not os.path.isdir(store.path(rules.DIRECTORY)):
        ensure(store, *paths)


_counter = count(1)

FAULTS = {
    "events.harness.answers": {"breaks_on_append": wrap(journal, "write", lambda *_: 1 / 0)},
    "events.hook.bus": {"no_bus_hooks": silent("BUS_")},
    "events.hook.task": {"no_task_hooks": silent("TASK_")},
    "events.hook.review": {"no_review_hook": silent("CHANGES_", "BUS_", "TASK_STATUS")},
    "events.hook.session": {"no_session_hooks": unrecorded_session},
    "events.hook.each": {"no_completion_hook": silent(hooks.PROCESSED)},
    "events.hook.named": {"no_claim_hook": silent(hooks.PROCESSING)},
    "events.hook.truthful": {"tells_too_soon": wrap(claiming, "_claim", tells_too_soon)},
    "events.record.schema": {"time_as_a_number": numbered(lambda event: {**event, "timestamp": 1})},
    "events.record.bounded": {"no_total_bound": put(choices, "MAX_DATA_BYTES", 10**9)},
    "events.record.id": {"one_id": put(journal, "new_uuid", lambda: "0" * 36)},
    "events.sanitize.text": {
        "no_redaction": put(choices, "redact", lambda text: text),
        "deep_data_kept_raw": wrap(choices, "_value", raw_when_deep),
    },
    "events.sanitize.cut": {"cuts_first": wrap(choices, "redact", lambda redact, text: redact(text[-8192:]))},
    "events.sanitize.keys": {
        "only_passwords": put(record, "SECRET_KEY", "password"),
        "deep_keys_unread": wrap(choices, "_value", raw_when_deep),
    },
    "events.sanitize.plain": {"too_shallow": put(choices, "MAX_DEPTH", 1)},
    "events.journal.append-only": {"keeps_only_the_last": wrap(journal, "write", keeps_only_the_last)},
    "events.journal.sequence": {
        "counts_in_memory": put(choices, "next_sequence", lambda last: next(_counter) % 9 + 1),
        "looks_back_64_kib": wrap(lines, "backwards", looks_back_a_little),
        "longest_line_skipped": put(record, "MAX_LINE_BYTES", 65_535),
    },
    "events.journal.no-gap": {
        "skips": wrap(choices, "next_sequence", lambda original, last: original(last) + 1)
    },
    "events.journal.torn": {
        "glues_lines": wrap(disk, "write", lambda write, to, data: write(to, data.lstrip(b"\n")))
    },
    "events.journal.private": {"readable_by_all": together(put(layout, "MODE", 0o644), lambda: os.umask(0))},
    "events.journal.link": {
        "follows_links": put(
            disk,
            "open_to_append",
            lambda path, mode=0o666: os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, mode),
        ),
        "follows_dangling_links": wrap(disk, "open_to_append", checks_only_what_exists),
        "follows_a_linked_directory": wrap(Store, "ensure_directories", trusts_the_directory),
    },
    "events.lock.respected": {"breaks_any_lock": put(choices, "abandoned", lambda *_: True)},
    "events.lock.abandoned": {"breaks_no_lock": put(choices, "abandoned", lambda *_: False)},
    "events.lock.orphaned": {
        "takes_the_dead_for_living": wrap(
            choices, "abandoned", lambda real, alive, age_ms: real(True, age_ms)
        )
    },
    "events.lock.awaited": {"gives_up_at_once": put(append_lock, "GIVE_UP_SECONDS", 0)},
    "events.history.no-state": {
        "replays_the_journal": wrap(Bus, "status", replays_the_journal),
        "forgets_claims": wrap(Bus, "status", forgets_claims),
    },
    "events.history.no-failure": {
        "passes_failures_on": put(
            journal,
            "append",
            lambda store, kind, data=None, **ids: journal.write(store, choices.draft(kind, data, ids)),
        )
    },
    "events.read.selects": {
        "decodes_blocks_apart": wrap(
            record,
            "read",
            lambda read, line: read(
                (line[:4000].decode(errors="replace") + line[4000:].decode(errors="replace")).encode()
            ),
        ),
        "no_default_limit": put(verbs, "DEFAULT_LIMIT", None),
        "stops_at_damage": wrap(
            lines, "forwards", lambda walk, *given: takewhile(lambda line: line[1], walk(*given))
        ),
    },
    "events.journal.hard-link": {
        "links_not_counted": put(
            journal, "plain_size", lambda store, descriptor: os.fstat(descriptor).st_size
        )
    },
    "events.read.link": {
        "reads_any_file": put(reading, "plain_size", lambda store, descriptor: 0),
        "reads_in_a_linked_directory": put(os.path, "islink", lambda path: False),
    },
    "events.read.read-only": {"reads_and_notes": wrap(reading, "read", reads_and_notes)},
}

__getattr__ = serve(FAULTS)
