"""The reference against the documented examples and the recorded runs of aotx's drain."""

import doctest
import random

import google_crc32c
import pytest

from buscheck.aotx.drain.scenarios.vectors import block_bytes, file_bytes
from busref.harness import Harness
from busspec.aotx import records
from busspec.aotx.drain import renderer
from tests.drain.support import EXAMPLES, RECORDED, bus_files, parsed


def replay(case, root):
    (root / "bus").mkdir()
    for name, data in file_bytes(case["before"]).items():
        (root / "bus" / name).write_bytes(data)
    harness, reports = Harness(), []

    def call(op, **fields):
        reply = harness.handle({"op": op, **fields})
        assert reply["ok"], reply
        return reply

    call("open", root=str(root))
    for run in case["runs"]:
        call("clock", wall_ns=run["wall_ns"], utc_offset_s=run["utc_offset_s"])
        call("drain.start", boot=run["boot"], derive=case["derive"])
        for block in run["blocks"]:
            call("clock", wall_ns=block["wall_ns"], utc_offset_s=block["utc_offset_s"])
            call("drain.take", blocks=[block_bytes(block).hex()])
        reports.append(call("drain.stop")["counters"])
    return reports


def new_lines(name, root):
    replay(RECORDED[name], root)
    before = file_bytes(RECORDED[name]["before"])
    return [
        line
        for file, data in sorted(bus_files(root).items())
        for line in parsed(data[len(before.get(file, b"")) :])
    ]


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_documented_line_comes_out_byte_for_byte(name, tmp_path):
    replay(EXAMPLES[name], tmp_path)
    assert bus_files(tmp_path) == file_bytes(EXAMPLES[name]["after"])
    assert next(iter(bus_files(tmp_path).values())).endswith(EXAMPLES[name]["line"].encode())


@pytest.mark.parametrize("name", [name for name, case in RECORDED.items() if case["verdict"] == "exact"])
def test_recorded_files_and_counters_are_reproduced(name, tmp_path):
    case = RECORDED[name]
    reports = replay(case, tmp_path)
    assert bus_files(tmp_path) == file_bytes(case["after"])
    # The ring's pads were not stored, so here their block sequences look like a gap.
    pads = {"gaps": 1} if name == "ring-wrap" else {}
    assert reports == [run["counters"] | pads for run in case["runs"]]


def test_existing_lines_are_parsed_not_searched(tmp_path):
    ours = {line["agent"]: line["seq"] for line in new_lines("existing-file-scan", tmp_path)}
    recorded = parsed(
        "".join(RECORDED["existing-file-scan"]["after"]["2026-03-14-aotx.jsonl"][-16:]).encode()
    )
    differences = {
        line["agent"]: ours[line["agent"]] for line in recorded if ours[line["agent"]] != line["seq"]
    }
    assert differences == {
        "agent-1": 1,  # "agent-001" is someone else
        "agent-10": 1,  # and so is "agent-10x"
        "agent-3": 41,  # spaces are JSON
        "agent-7": 2**64,  # the highest number does not wrap
        "agent-9": 61,  # a long line is one line
    }


def test_bus_selects_sequence_events(tmp_path):
    texts = [line["body"].get("text", "") for line in new_lines("derive-bus", tmp_path)]
    assert sum(text.startswith("sequence done") for text in texts) == 1


def test_blank_messages_are_refused(tmp_path):
    types = [line["type"] for line in new_lines("whitespace-text", tmp_path) if line["agent"] != "system"]
    assert types == ["handoff"]  # its path is blank, but its text is not


def test_a_refusal_takes_no_number(tmp_path):
    assert [line["seq"] for line in new_lines("refusal-takes-sequence", tmp_path)] == [1, 2, 3, 1, 1, 2]


def test_one_field_kinds_keep_their_line_feeds(tmp_path):
    lines = new_lines("one-field-line-feed", tmp_path)
    assert lines[0]["body"]["claim"] == "first line\nsecond line"
    assert lines[-1]["body"]["text"] == "\nall the text is after a line feed"


def test_yesterdays_messages_are_unresolved(tmp_path):
    assert [line["body"]["unresolved"] for line in new_lines("midnight-references", tmp_path)[-2:]] == [
        "3",
        "4",
    ]


def test_a_torn_line_is_ended_and_its_number_salvaged(tmp_path):
    ids = [line["body"]["id"] for line in new_lines("torn-last-line", tmp_path)]
    assert ids == ["agent-1-1", "agent-0-3", "agent-1-2"]


def test_the_checksum_is_crc32c():
    assert records.crc32c(b"123456789") == 0xE3069283
    data = random.Random(1).randbytes(999)
    assert records.crc32c(data) == google_crc32c.value(data)


def test_the_renderers_example_runs():
    assert doctest.testmod(renderer) == (0, 3)
