"""The spec against its vectors, and against a YAML parser that shares no code with it."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import busvectors
from busref.agentbus.queue import choices
from busspec.agentbus import instants, records
from busspec.agentbus.queue import claiming, locks, message, names, registry, sending, states
from busspec.refusal import Refused


def cases(name):
    decided = [
        case for case in busvectors.load(f"queue/{name}")["cases"] if "valid" in case or name == "send"
    ]
    return pytest.mark.parametrize("case", decided, ids=lambda case: case["id"])


def data(case):
    return (case["text"] if "text" in case else json.dumps(case["value"])).encode()


@cases("config")
def test_registries(case):
    if case["valid"]:
        assert "codex" in registry.agent_ids(registry.parse(data(case)))
    else:
        with pytest.raises(Refused, match=r"config\.json"):
            registry.parse(data(case))


@cases("agent-id")
def test_agent_ids(case):
    assert registry.is_portable_id(case["agent"]) == registry.is_documented_id(case["agent"]) == case["valid"]


@cases("message")
def test_reading_messages(case):
    assert message.fault(message.parse(data(case)), "antigravity", ["codex", "antigravity"]) == case.get(
        "reason"
    )


@cases("send")
def test_writing_messages(case):
    given = dict(case["request"])
    draft = message.tidy(message.Draft(given.pop("from"), given.pop("to"), **given))
    assert message.render(draft, case["message_id"], instants.read(case["now"])) == data(case)
    assert not draft.dedupe_key or sending.key_hash(draft) == case["message_id"]


@cases("lease")
def test_leases(case):
    assert claiming.expiry(records.read(data(case))) == case.get("expires")


@cases("owner")
def test_lock_owners(case):
    assert locks.local_pid(case["value"], "host") == case["local_pid"]


@cases("dedupe")
def test_dedupe_records(case):
    assert (sending.recorded_name(records.read(data(case))) is not None) == case["valid"]


@cases("state")
def test_state_records(case):
    assert states.is_valid(records.read(data(case)), "antigravity") == case["valid"]


TOKENS = st.text("019aefxobnyNOTZ._/@:+-", max_size=8) | st.sampled_from(
    ["null", "2026-01-01", "1:30", "Off"]
)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), min_size=1), TOKENS, TOKENS)
def test_any_header_reads_the_same_as_yaml_and_as_lines(subject, key, commit):
    written = message.render(
        message.tidy(message.Draft("no", "on", "123", subject, "", key, commit)), "1e3", 0
    )
    wanted = {
        "id": "1e3",
        "from": "no",
        "to": "on",
        "type": "123",
        "dedupe_key": key,
        "related_commit": commit,
    }
    as_yaml, parsed = yaml.safe_load(written.partition(b"\n---\n")[0]), message.parse(written)
    assert (
        {name: as_yaml[name] or "" for name in wanted}
        == {name: parsed.get(name) for name in wanted}
        == wanted
    )
    assert as_yaml["subject"] == message.readings(parsed.fields["subject"])[0] == subject


@given(st.integers(0, instants.LAST - 1), st.integers(0, instants.LAST - 1))
def test_the_next_stamp_sorts_after_any_other(now, other):
    name = f"{instants.stamp(other)}-ZZZ.md"
    assert instants.stamped(name) == other
    assert instants.next_stamp(now, [name, "notes.md", "9" * 17]) == instants.stamp(max(now, other + 1))


@given(st.text(st.characters(codec="utf-8"), max_size=250))
def test_a_renamed_message_fits_and_stops_growing(stem):
    once = choices.renamed(f"{stem}.md", "0" * 8)
    assert names.fits(once)
    assert choices.renamed(once, "0" * 8) == once


def test_a_message_as_an_editor_saves_it_reads_the_same():
    clean = message.render(message.Draft("codex", "codex", "STOP", "Hello", ""), "a1", 0)
    saved = b"\xef\xbb\xbf" + clean.replace(b"\n", b"  \r\n")
    assert message.parse(saved).fields == message.parse(clean).fields


def test_a_lease_ends_at_its_instant():
    claim = choices.Claim(expires_at=1000, since=0)
    assert [choices.is_stale(claim, now, 10**9) for now in (999, 1000)] == [False, True]


@pytest.mark.parametrize(
    ("token", "quoted"),
    [("0b4e31c8", False), ("0o9", False), ("0b101", True), ("0o17", True), ("0x1f", True), ("12e5", True)],
)
def test_an_id_is_quoted_only_if_yaml_could_take_it_for_a_number(token, quoted):
    written = message.parse(message.render(message.Draft("a", "b", "STOP", "s", "b"), token, 0)).fields["id"]
    assert written == (f'"{token}"' if quoted else token)
