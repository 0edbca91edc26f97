"""The reference's choices against vectors written from the documents' offsets, and the verbs as pure functions."""

import math

import pytest

import busvectors
from busref.aotx.device import bus, choices
from busref.aotx.device.choices import Memory
from busspec.aotx.device import admission, batch, record, wire
from busspec.aotx.device.append import append
from busspec.aotx.device.state import Call, Device, Result, read_record
from busspec.aotx.messages import Kind, unpack_message
from busspec.aotx.records import pack_record
from busspec.judging import judge

NOTE = Call(1024, Kind.NOTE, b"hello")
RANK = Call(1024, Kind.RANK, b"basis", re_seq=1, score=0.5)


@pytest.mark.parametrize("case", busvectors.load("device/append")["cases"], ids=lambda case: case["id"])
def test_vector(case):
    for slots in case["slots"]:
        device = Memory(slots)
        for step in case["appends"]:
            call = wire.from_fields(step["call"])
            assert wire.to_fields(call) == step["call"]
            if step["record"]:
                assert not admission.may_refuse(call, range(1, device.last_seq + 1))
            device, made = choices.append(device, call)
            assert (made and pack_record(made).hex()) == (step["record"] and step["record"].ljust(512, "0"))


def recorded(call):
    return unpack_message(choices.append(Memory(32), call)[1].body)


def test_long_text_is_cut_at_160_bytes_even_inside_a_character():
    assert recorded(NOTE._replace(text=b"a" * 159 + "é".encode())).text == b"a" * 159 + b"\xc3"


@pytest.mark.parametrize(
    ("given", "kept"), [(-0.5, 0), (1.5, 1), (math.inf, 1), (-math.inf, 0), (0.25, 0.25)]
)
def test_a_rank_is_clamped_and_other_kinds_have_no_score(given, kept):
    assert recorded(RANK._replace(score=given)).score == kept
    assert recorded(NOTE._replace(score=given)).score == 0


def test_a_refusal_changes_only_its_counter_and_a_reboot_clears_everything():
    device, _ = choices.append(Memory(32), NOTE)
    refused, _ = choices.append(device, NOTE._replace(writer=1056))
    assert refused == Memory(32, 0, {1024: 1}, 1, refusals=1)
    assert choices.reboot(refused) == Memory(32, boot=1)


@pytest.mark.parametrize(
    "call",
    [
        *(NOTE._replace(text=text) for text in [b"", " \u3000".encode(), b"\nlate", b"\xffa", b"a" * 161]),
        *(RANK._replace(score=score) for score in [-0.5, 1.5, math.nan]),
        *(RANK._replace(re_seq=seq) for seq in [0, 2]),
        *(NOTE._replace(**stray) for stray in [{"re_seq": 1}, {"score": 0.5}, {"corrects_seq": 2}]),
    ],
)
def test_doubtful_calls_may_be_refused(call):
    assert admission.may_refuse(call, messages={1})


@pytest.mark.parametrize(
    ("text", "least"),
    [(b"a" * 161, 160), (("a" * 157 + "😀").encode(), 157), (("a" * 156 + "😀b").encode(), 160)],
)
def test_shortest_cut(text, least):
    assert record.shortest_cut(text) == least


def test_counts_may_come_in_any_order_but_each_once():
    assert batch.are_next([5, 3, 4], last=2)
    assert not batch.are_next([3, 3, 4], last=2)
    assert not batch.are_next([3, 5], last=2)


def written(call, count, seq):
    return read_record(pack_record(choices.append(Memory(32, 0, {1024: count - 1}, seq - 1), call)[1]))


def blamed(clauses, before=None, after=None):
    return [each.rule.id.removeprefix("device.") for each in judge(clauses, before, after) if not each.held]


@pytest.mark.parametrize(
    ("count", "seq", "bus_only", "rules"),
    [
        (4, 8, True, []),
        (4, 9, False, []),
        (4, 9, True, ["seq.contiguous"]),
        (4, 7, True, ["seq.rising"]),
        (6, 8, True, ["refusal.no-count"]),
        (7, 8, True, ["count.next"]),
    ],
)
def test_a_wrong_number_is_put_down_to_one_rule(count, seq, bus_only, rules):
    before = Device(32, bus_only, last_seq=7, counts={1024: 3}, refused={1024: 2})
    after = before._replace(last_seq=seq, counts={1024: count})
    assert blamed(append(before, NOTE, Result(seq, record=written(NOTE, count, seq))), before, after) == rules


@pytest.mark.parametrize(
    ("instead", "rule"),
    [(None, "writer.agents"), (NOTE._replace(text=b"a"), "text.whole"), (Call(1024, 3, b"a"), "kind.seven")],
)
def test_a_wrong_refusal_is_put_down_to_what_a_plainer_call_shows(instead, rule):
    assert blamed(append(Device(32), NOTE, Result(error="refused", accepted_instead=instead))) == [rule]


def test_threads_are_not_blamed_for_what_one_thread_shows():
    threads = [batch.Thread(NOTE, seq, written(NOTE, 1, seq)) for seq in (1, 2)]
    assert blamed(batch.batch(Device(32), threads, 0)) == ["batch.counts"]
    assert blamed(batch.batch(Device(32), threads, 0, {NOTE: ["device.count.next"]})) == []


def test_the_reference_ring_forgets_its_oldest_record(monkeypatch):
    monkeypatch.setattr(bus, "RING_RECORDS", 2)
    reference = bus.Bus()
    assert [reference.append(NOTE) for _ in range(3)] == [1, 2, 3]
    assert [reference.read(seq) is not None for seq in range(5)] == [False, False, True, True, False]
