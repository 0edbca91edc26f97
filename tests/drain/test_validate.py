"""`buscheck validate` on bus files, segments and journals."""

import codecs
import json
import random
import struct
import tracemalloc

import pytest

from buscheck.aotx.drain.scenarios.vectors import block_bytes, file_bytes
from busspec.aotx.drain.envelope import Instant
from busspec.aotx.messages import Kind
from busspec.aotx.records import pack_block, pack_frame
from tests.drain.support import BOOT, NOON, RECORDED, TODAY, drain_into, findings, message, segment
from tests.support import command

TICKS = [
    [message(1, b"a claim", Kind.FINDING), message(2, b"a question", Kind.QUESTION)],
    [message(3, b"a basis", Kind.RANK, re_seq=1, tick=2), message(4, b"", tick=2)],
    [message(5, b"a better claim", Kind.FINDING, corrects_seq=1, tick=3)],
    [message(6, b"the end", tick=4)],
]
SEGMENT = f"{BOOT:016x}/seg-000000.seg"


def faults(path, derive=None):
    return [(each.line, each.rule.id.removeprefix("drain.")) for each in findings(path, derive) if each.rule]


def edit(path, old, new):
    data = path.read_bytes()
    assert old in data
    path.write_bytes(data.replace(old, new, 1))


@pytest.fixture
def journal(tmp_path):
    drain_into(tmp_path / "journal", *TICKS)
    return tmp_path / "journal"


@pytest.fixture
def bus(journal):
    return journal / "bus" / TODAY


def test_what_the_reference_leaves_is_valid_and_stays_untouched(journal, bus, tmp_path):
    def snapshot():
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in journal.rglob("*")}

    before = snapshot()
    paths = [journal, bus, bus.parent, journal / SEGMENT, (journal / SEGMENT).parent]
    done = command("buscheck", "validate", *paths, "--strict")
    assert done.returncode == 0
    assert "0 must, 0 should, 1 note in 15 lines, 18 records" in done.stdout
    assert snapshot() == before


def test_findings_are_saved_with_file_line_and_rule(bus, tmp_path):
    edit(bus, b'"seq":2', b'"seq":1')
    assert command("buscheck", "validate", bus, "--json", tmp_path / "out.json").returncode == 1
    [finding] = json.loads((tmp_path / "out.json").read_text())["findings"]
    assert (finding["file"], finding["line"], finding["rule"]) == (str(bus), 2, "drain.seq.unique")


@pytest.mark.parametrize("name", RECORDED)
def test_recorded_journals(name, tmp_path):
    case = RECORDED[name]
    (tmp_path / "bus").mkdir()
    for file, data in file_bytes(case["after"]).items():
        (tmp_path / "bus" / file).write_bytes(data)
    for run in case["runs"]:
        (directory := tmp_path / run["boot"]).mkdir(exist_ok=True)
        frames = b"".join(pack_frame(block_bytes(block)) for block in run["blocks"])
        (directory / f"seg-{len(list(directory.iterdir())):06d}.seg").write_bytes(frames)
    expected = {case["rule"].removeprefix("drain.")} if case["verdict"] == "broken" else set()
    expected |= {"seq.unique"} if name == "torn-last-line" else set()
    damaged = len(case["before"].get(TODAY, [])) if name == "existing-file-scan" else 0
    for derive in (None, case["derive"] or "console,note,bus,sequence,requests"):
        found = {rule for line, rule in faults(tmp_path, derive) if line is None or line > damaged}
        # A script played the device, and sent records that no device would.
        assert {rule for rule in found if not rule.startswith("device.")} == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (b"a question", b"another", (2, "message.text")),
        (b"a question", b"a question\\u0000", (2, "message.text")),
        (b"0.000000", b"0.500000", (3, "message.score")),
        (b'"re":"agent-0-1"', b'"re":"agent-0-2"', (3, "ref.resolved")),
        (b'"seq":6', b'"seq":60', (5, "seq.kept")),
        (b'"tick":1', b'"tick":900', (1, "line.origin")),
        (b'"lag_ms":null', b'"lag_ms":1.000', (1, "line.lag")),
        (b'"req":["msg-relations"],', b"", (4, "ref.correction")),
        (b"2026-03-14T", b"2026-03-19T", (1, "file.daily")),
    ],
)
def test_an_edited_line_disagrees_with_its_record(journal, bus, old, new, expected):
    edit(bus, old, new)
    assert [each for each in faults(journal, "bus") if each[1] != "line.bytes"] == [expected]


def test_a_missing_line_is_a_fault_only_if_it_was_selected(journal, bus):
    bus.write_bytes(b"".join(bus.read_bytes().splitlines(keepends=True)[:-1]))
    assert faults(journal) == []
    [finding] = [each for each in findings(journal, "bus") if each.rule]
    assert (finding.file, finding.rule.id) == (str(journal / SEGMENT), "drain.message.written")
    assert finding.message.startswith(f"offset {len(segment(*TICKS[:3]))}: expected a line for record 6")
    assert {rule for _, rule in faults(journal, "note")} == {"select.excluded"}


def test_a_line_with_no_record_is_a_fault_unless_records_were_lost(journal):
    (journal / SEGMENT).write_bytes(segment(*TICKS[:3]))
    assert faults(journal) == [(5, "derived.nothing-else")]
    (journal / SEGMENT).write_bytes(segment(*TICKS)[:-9])
    assert faults(journal) == [(None, "segment.frames")]


def test_blocks_stored_twice_after_a_crash_are_no_fault(journal, bus):
    again = [pack_frame(pack_block(seq, TICKS[seq - 1])) for seq in (3, 4)]
    (journal / SEGMENT).with_name("seg-000001.seg").write_bytes(b"".join(again))
    assert faults(journal, "bus") == []


def test_a_second_boot_shares_the_file(journal):
    drain_into(journal, [message(1, boot=0xB2), message(2, kind=Kind.ANSWER, re_seq=1, boot=0xB2)], boot=0xB2)
    assert faults(journal, "bus") == []


@pytest.mark.parametrize("derive", [None, "bus"])
def test_a_huge_tick_is_audited_in_parts(tmp_path, derive):
    drain_into(tmp_path, [message(seq, b"same" if seq % 50 else b"") for seq in range(1, 4200)])
    edit(tmp_path / "bus" / TODAY, b'"seq":2049,"ts"', b'"seq":2049, "ts"')
    assert faults(tmp_path, derive) == [(2009, "line.bytes")]


def test_lines_out_of_order_break_only_that_rule(journal, bus):
    first, second, *rest = bus.read_bytes().splitlines(keepends=True)
    bus.write_bytes(b"".join([second, first, *rest]))
    assert faults(journal, "bus") == [(1, "line.order")]


def test_a_line_spelled_otherwise_is_shown_as_it_should_be(journal, bus):
    first, rest = bus.read_bytes().split(b"\n", 1)
    bus.write_bytes(json.dumps(json.loads(first), sort_keys=True).encode() + b"\n" + rest)
    [finding] = [each for each in findings(journal) if each.rule]
    assert finding.message.startswith(f"expected '{first.decode()}\\n'; found")


def test_a_bad_selection_is_bad_usage(journal):
    done = command("buscheck", "validate", journal, "--derive", "all")
    assert (done.returncode, "no selection 'all'" in done.stderr) == (2, True)


@pytest.mark.parametrize("target", [b"agent-0-2", b"agent-0-77"])
def test_a_bad_reference_is_only_a_should_where_it_may_have_crossed_midnight(tmp_path, bus, target):
    edit(bus, b'"re":"agent-0-1"', b'"re":"%b"' % target)
    assert faults(bus) == [(3, "ref.same-file")]
    drain_into(tmp_path / "other", [message(1, writer=0, boot=0xB2)], boot=0xB2)
    bus.write_bytes((tmp_path / "other/bus" / TODAY).read_bytes() + bus.read_bytes())
    assert faults(bus) == [(4, "ref.rank-target" if target == b"agent-0-2" else "ref.resolved")]
    drain_into(bus.parent.parent, [message(9)], now=Instant(NOON.wall_ns - 86_400 * 10**9, 0))
    assert faults(bus) == [(4, "ref.same-file")]


@pytest.mark.parametrize(
    ("save", "remark"),
    [
        (lambda data: codecs.BOM_UTF8 + data, "byte order mark"),
        (lambda data: data.replace(b"\n", b"\r\n"), "CRLF"),
        (lambda data: data + b"\n \n", "blank line"),
    ],
)
def test_how_a_file_was_saved_gets_a_note_and_changes_no_verdict(journal, bus, save, remark):
    edit(bus, b'"seq":2', b'"seq":1')
    before = faults(bus), faults(journal, "bus")
    bus.write_bytes(save(bus.read_bytes()))
    assert (faults(bus), faults(journal, "bus")) == before
    [note] = [each for each in findings(bus) if each.rule is None]
    assert remark in note.message


def test_a_last_line_without_its_line_feed(bus):
    bus.write_bytes(bus.read_bytes()[:-1])
    assert faults(bus) == [(5, "file.ended")]
    bus.write_bytes(bus.read_bytes()[:-9])
    assert faults(bus) == [(5, "line.json")]


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("long.jsonl", lambda: b'{"a":"' + b"x" * (64 << 20), "over 1 MiB"),
        ("deep.jsonl", lambda: b"[" * 100_000 + b"\n", "nesting over 64"),
        ("random.jsonl", lambda: random.Random(1).randbytes(4 << 20), "not UTF-8"),
        ("wide.jsonl", lambda: "{}\n".encode("utf-16"), "UTF-16"),
        ("array.jsonl", lambda: json.dumps([{"v": 1}] * 200, indent=2).encode(), "a JSON array"),
        ("indented.jsonl", lambda: json.dumps({"v": 1}, indent=2).encode(), "indented JSON"),
        ("cr.jsonl", lambda: b'{"v":1,"body":{}}\r' * 3, "lone CR"),
        ("comma.jsonl", lambda: b'{"v":1,"body":{},}\n', "not JSON at column 18"),
        ("huge.seg", lambda: struct.pack("<II", 2**32 - 1, 0) + bytes(99), "claims 4294967295 bytes"),
        ("random.seg", lambda: random.Random(1).randbytes(1 << 20), "offset 0"),
        ("renamed", lambda: segment(*TICKS)[:-1] + b"!", "CRC-32C"),
        ("invalid.seg", lambda: pack_frame(bytes(64)), "wrong magic"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_a_clear_finding_in_bounded_memory(tmp_path, name, make, cause):
    (tmp_path / name).write_bytes(make())
    tracemalloc.start()
    found = findings(tmp_path / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found[0].rule.level, cause in found[0].message) == ("must", True)
    assert len(found) <= 101
    assert peak < 16 << 20


def test_no_mangled_line_breaks_the_validator(journal, bus):
    lines, chance = [json.loads(line) for line in bus.read_bytes().splitlines()], random.Random(1)
    values = [
        None,
        True,
        -1,
        10**400,
        1.5,
        "",
        "x-1",
        "agent-0-²",
        '"',
        [],
        [[]],
        ["a"],
        {},
        "0001-01-01T00:00:00.000+14:00",
    ]
    for _ in range(300):
        mangled = json.loads(json.dumps(lines))
        line = chance.choice(mangled)
        fields = chance.choice([line, line["body"]])
        fields[chance.choice([*fields, "re", "corrects", "unresolved"])] = chance.choice(values)
        bus.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in mangled))
        assert faults(journal, "bus")
        findings(bus)
