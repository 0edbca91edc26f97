"""The spec's verbs, as pure functions."""

import pytest

from busref.agentbus.events import choices
from busspec.agentbus import records
from busspec.agentbus.events import crashing, hooks, journal, locking, reading, record, sanitizing
from busspec.agentbus.events.history import Operation
from busspec.agentbus.events.state import Journal, Secret, State
from busspec.harness import Reply
from busspec.judging import judge

OK, REFUSED = Reply({"ok": True}), Reply({"ok": False, "error": "refused"})
CLAIM = Operation("queue.wait", {})
TORN = b'{"schemaVersion":1,'


def line(sequence, kind="NOTE", data=None, **ids):
    drafted = {"type": kind, **ids, "data": data or {}}
    return records.compact(record.numbered(drafted, f"{sequence:036}", sequence, 0))


def broken(clauses, before, data, subjects=None, linked=b"", **found):
    """The rules that are broken if the request leaves these bytes in the journal."""
    grown = before.journal.followed_by(Journal(data, **found), lambda event: None)
    after = before.then(grown, subjects or before.subjects, linked)
    return [each.rule for each in judge(clauses, before, after) if not each.held]


@pytest.mark.parametrize(
    ("data", "rules"),
    [
        (line(1) + TORN + b"\n" + line(2), []),
        (line(1) + line(2), []),  # the torn line is cut off
        (line(1) + TORN + b"\n" + line(2)[:40], []),  # a writer in the background
        (line(1) + TORN + line(2), [journal.TORN]),
        (line(1) + TORN + b"\n" + line(1), [journal.SEQUENCE]),
        (line(1) + TORN + b"\n" + line(3), [journal.NO_GAP]),
        (line(2), [journal.APPEND_ONLY]),
    ],
)
def test_the_ways_to_go_on_from_a_torn_line(data, rules):
    before = State(Journal(line(1) + TORN), disturbed=True)
    assert broken(journal.grows(before), before, data) == rules


@pytest.mark.parametrize(
    ("obstacle", "rules"), [(None, [hooks.NAMED]), ("stale-lock", [locking.UNLOCKED]), ("directory", [])]
)
def test_a_missing_event_is_put_down_to_what_stood_in_its_way(obstacle, rules):
    before = State(subjects={"a": "new", "b": "new"}, disturbed=True, obstacle=obstacle)
    assert broken(hooks.operate(before, CLAIM, OK), before, b"", {"a": "new", "b": "processing"}) == rules


def test_a_lost_message_is_the_journals_fault_only_once_that_is_disturbed():
    for disturbed, rules in (False, []), (True, ["events.history.no-state"]):
        before = State(subjects={"a": "new", "b": "new"}, disturbed=disturbed)
        found = broken(hooks.operate(before, CLAIM, OK), before, b"", {"a": "processing"})
        assert [rule.id for rule in found] == rules


def test_an_event_may_come_late_but_not_early():
    before, moved = State(subjects={"a": "new"}), {"a": "processing"}
    told = line(1, hooks.PROCESSING, messageId="a")
    for kind, rules in (hooks.SENT, []), (hooks.PROCESSED, [hooks.TRUTHFUL]):
        data = told + line(2, kind, messageId="a")
        assert broken(hooks.operate(before, CLAIM, OK), before, data, moved) == rules


def test_a_secret_of_an_earlier_request_is_still_one():
    before = State(secret=Secret("hunter2", "labelled-and-long"))
    assert broken(journal.grows(before), before, line(1, data={"a": "hunter2"})) == [sanitizing.CUT]


def test_a_lock_binds_only_while_it_is_fresh():
    before = State(disturbed=True, obstacle="lock")
    for age, rules in (locking.FRESH_MS - 1, [locking.LOCKED]), (locking.FRESH_MS, []):
        assert broken(journal.grows(before), before, line(1), lock_age_ms=age) == rules


@pytest.mark.parametrize(
    ("data", "plain"),
    [
        ({"a": [{"b": "é" * 100, "c": 1 - 2**53, "d": None}] * 10}, True),
        ({"a": [{"b": []}]}, False),
        ({"a": "x" * 101}, False),
        ({"maxTokens": 1}, False),
        ({"a": "Bearer x"}, False),
    ],
)
def test_only_plain_data_has_to_be_stored_as_given(data, plain):
    ask = journal.Append("NOTE", data)
    assert broken(journal.append(State(), ask, OK), State(), line(1)) == [sanitizing.PLAIN] * plain
    assert broken(journal.append(State(), ask, OK), State(), line(1, data=choices.sanitize(data))) == []
    assert broken(journal.append(State(), ask, REFUSED), State(), b"") == []


def test_a_read_may_be_refused_only_behind_a_link():
    plain, linked = State(Journal(line(1))), State(obstacle="link", linked=line(1))
    given, query = Reply({"ok": True, "events": plain.journal.events}), reading.Query()
    assert broken(reading.read(plain, query, given), plain, line(1)) == []
    assert broken(reading.read(plain, query, REFUSED), plain, line(1)) == [reading.READ]
    assert broken(reading.read(linked, query, given), linked, b"", linked=line(1)) == [reading.READ_NO_LINK]
    assert broken(reading.read(linked, query, REFUSED), linked, b"", linked=line(1)) == []


def test_a_read_may_go_by_the_file_or_by_sequence_and_by_nothing_else():
    state = State(Journal(data := line(2) + line(3) + line(1)))
    two, three, one = state.journal.events
    for events, rules in (
        ([two, three, one], []),
        ([one, two, three], []),
        ([three, two, one], [reading.READ]),
    ):
        clauses = reading.read(state, reading.Query(), Reply({"ok": True, "events": events}))
        assert broken(clauses, state, data) == rules


def test_a_slow_race_is_not_judged():
    for took, rules in (1, [crashing.IN_TURN]), (locking.PATIENCE_MS + 1, []):
        assert broken(crashing.sends_at_once(State(), took), State(), line(1) + line(1)) == rules
