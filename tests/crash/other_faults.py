"""Crash and race faults in the reference's journal, Tasks, Sessions, graphs and drain."""

import os
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from busref.agentbus.events import journal
from busref.agentbus.graph import integrating, merging, storage
from busref.agentbus.session import manager
from busref.agentbus.store import Store, nonce
from busref.agentbus.task import choices
from busref.aotx.drain.files import AppendedFile
from busref.aotx.drain.resume import Predecessor
from busspec.agentbus.envelope import Failure
from busspec.agentbus.events import journal as journal_rules
from busspec.agentbus.task import review
from tests.crash.queue_faults import without_lock
from tests.planting import put, serve, together, wrap


def rewriting_the_journal(write, store, drafted):
    path = Path(store.path(journal_rules.JOURNAL))
    if path.exists():
        path.write_bytes(path.read_bytes())
    return write(store, drafted)


def task_in_place(publish, store, relative, data, *rest):
    if not relative.startswith("tasks/"):
        return publish(store, relative, data, *rest)
    Path(store.path(relative)).write_bytes(data)
    return store.path(relative)


def never_stopped(stop, task, reason):
    raise Failure("TASK_STATE_CONFLICT", "it is being dispatched")


def unkeyed(notice, *arguments):
    return notice(*arguments)._replace(dedupe_key="")


def refusing_a_half_made_aggregate(integrate, held, config):
    if (held.graph["integration"] or {}).get("state") == "RUNNING":
        raise Failure("TASK_STATE_CONFLICT", "it is being integrated")
    return integrate(held, config)


@contextmanager
def reading_before_locking(locked, store, graph_id):
    graph = storage.read(store, graph_id)
    with locked(store, graph_id):
        yield storage.Held(store, graph)


def unique_merges(merge, root, ours, theirs, message):
    return merge(root, ours, theirs, f"{message} {nonce()}")


def trusting_the_record(ask, store, session, request, patience=0):
    answer = ask(store, session, request, patience)
    return (manager.record.public(session), {}) if answer[0].get("error") == manager.HOST_GONE else answer


def deaf_to_hangups(spawn, orders):
    spawn({**orders, "argv": ["sh", "-c", 'trap "" HUP; setsid "$@"; :', "sh", *orders["argv"]]})


def blind_to_a_tear(pread, descriptor, size, offset):
    return b"\n" if size == 1 else pread(descriptor, size, offset)


def failing_its_caller(append, store, event_type, data=None, **ids):
    return journal.write(store, journal.choices.draft(event_type, data, ids))


def acknowledging_what_failed(append, file, data):
    with suppress(OSError):
        append(file, data)


def forgetting_the_order(open_session, *arguments, **named):
    return open_session(*arguments, **{**named, "once": None})


FAULTS = {
    "events.crash.goes-on": {"a_torn_line_continued": wrap(os, "pread", blind_to_a_tear)},
    "events.journal.append-only": {"the_journal_rewritten": wrap(journal, "write", rewriting_the_journal)},
    "events.history.no-failure": {"a_failed_append_raised": wrap(journal, "append", failing_its_caller)},
    "events.race.in-turn": {"no_append_lock": put(journal, "_locked", lambda store: nullcontext())},
    "task.record.atomic": {"a_task_written_in_place": wrap(Store, "publish", task_in_place)},
    "task.crash.dispatch": {
        "a_task_stuck_for_good": together(
            put(choices, "is_unfinished", lambda task: False), wrap(choices, "stop", never_stopped)
        )
    },
    "task.crash.once": {"the_order_typed_again": wrap(manager, "open_session", forgetting_the_order)},
    "task.crash.review": {"an_unkeyed_decision": wrap(review, "notice", unkeyed)},
    "task.race.dispatch": {
        "unlocked_dispatches": together(
            without_lock("task-"), wrap(manager, "open_session", forgetting_the_order)
        )
    },
    "task.race.stop": {"an_unlocked_stop": without_lock("task-")},
    "task.race.review": {"unlocked_reviews": without_lock("task-")},
    "session.crash.host": {"a_dead_host_believed": wrap(manager, "_ask", trusting_the_record)},
    "session.crash.orphan": {"hangups_ignored": wrap(manager, "_spawn_host", deaf_to_hangups)},
    "session.race.open": {"unlocked_opens": without_lock("session-")},
    "graph.crash.integrate": {
        "a_half_made_aggregate_refused": wrap(integrating, "integrate", refusing_a_half_made_aggregate)
    },
    "graph.race.dispatch": {"a_graph_read_before_its_lock": wrap(storage, "locked", reading_before_locking)},
    "graph.race.integrate": {
        "unlocked_integrations": together(without_lock("task-"), wrap(merging, "_merge", unique_merges))
    },
    "drain.crash.stored": {
        "a_failed_write_acknowledged": wrap(AppendedFile, "append", acknowledging_what_failed)
    },
    "drain.crash.readable": {
        "a_torn_frame_left": put(Predecessor, "finish_frame", lambda self, frame: False)
    },
    "drain.crash.once": {"a_block_rendered_again": put(Predecessor, "already_rendered", lambda *_: 0)},
    "drain.file.torn-line": {"a_torn_line_glued": put(AppendedFile, "ends_mid_line", lambda self: False)},
}

__getattr__ = serve(FAULTS)
