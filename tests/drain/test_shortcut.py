"""The quick ways through a journal change no finding."""

import random
import re
import struct
from collections import Counter

import pytest

from busref.aotx.drain.drain import Drain
from busspec.aotx.drain import derived
from busspec.aotx.drain.envelope import Instant
from busspec.aotx.drain.judges import busfile, pairing, saved_boot
from busspec.aotx.drain.selections import parse
from busspec.aotx.messages import Kind
from busspec.aotx.records import Record, RecordType, pack_block
from tests.drain.support import NOON, TODAY, drain_into, findings, message

EDITS = [
    (rb"text", b"test"),
    (rb'"seq":(\d+)', rb'"seq":\g<1>0'),
    (rb'"seq":\d+', b'"seq":1'),
    (rb'"seq":', b'"seq":0'),
    (rb'"tick":', b'"tick":0'),
    (rb'"boot":"0', b'"boot":"1'),
    (rb'"lag_ms":[^}]*', b'"lag_ms":null'),
    (rb'"lag_ms":[^}]*', b'"lag_ms":0.000'),
    (rb'"lag_ms":', b'"lag_ms":0'),
    (rb"2026-03", b"2026-13"),
    (rb"2026-03", b"2026-04"),
    (rb"\+00:00", b"+00:75"),
    (rb"-(\d+)\"", rb'-1\1"'),
    (rb'"aotx"', b'"other"'),
    (rb'"body":', b'"body": '),
    (rb".*\n", b""),
    (rb"\n", b""),
    (rb"\n", b"\r\n"),
]


def ticks_of(boot, chance):
    counts, seq = Counter(), 0
    for tick in range(1, 7):
        bodies = [(RecordType.TICK_START, struct.pack("<Q", NOON.wall_ns - tick * 10**10))] * (tick > 2)
        bodies += [(RecordType.CONSOLE, b"typed text"), (RecordType.AGENT, derived.AGENT.pack(*[1] * 7))]
        records = [
            Record(type, body, 1024, seq := seq + 1, tick, boot)
            for type, body in bodies
            if chance.random() < 0.6
        ]
        for _ in range(4):
            writer, seq = chance.choice([1024, 1025]), seq + 1
            counts[writer] += 1
            text = chance.choice([b"text %d" % seq] * 6 + [b"", b"text\xff\nready"])
            names = {"re_seq": chance.randrange(seq), "corrects_seq": chance.choice([0, 0, seq - 1])}
            origin = {"writer": writer, "writer_seq": counts[writer], "tick": tick, "boot": boot}
            records.append(message(seq, text, chance.choice(list(Kind)), **names, **origin))
        yield records


def write_journal(root, chance, derive):
    """Two boots share a file, and the second runs past midnight."""
    for boot in (1, 2):
        clock = [NOON]
        drain = Drain(str(root), boot, parse(derive), lambda clock=clock: clock[0])
        for seq, records in enumerate(ticks_of(boot, chance), start=1):
            clock[0] = Instant(NOON.wall_ns + (boot == 2 and seq > 4) * 86_400 * 10**9, 0)
            drain.take(pack_block(seq, records))
        drain.close()


@pytest.mark.parametrize("seed", range(6))
def test_an_edited_journal_has_the_same_findings_the_long_way(seed, tmp_path, monkeypatch):
    chance, derive = random.Random(seed), ["bus", "bus,console"][seed % 2]
    write_journal(tmp_path, chance, derive)
    monkeypatch.setattr(saved_boot, "_PART", [256, 5, 16][seed % 3])
    assert [each for each in findings(tmp_path, derive) if each.rule] == []
    day = tmp_path / "bus" / TODAY
    lines = day.read_bytes().splitlines(keepends=True)
    for pattern, replacement in EDITS * 2:
        at, given = chance.randrange(len(lines)), chance.choice([None, derive])
        edited = re.sub(pattern, replacement, lines[at], count=1)
        day.write_bytes(b"".join([*lines[:at], edited, *lines[at + 1 :]]))
        quick = findings(tmp_path, given)
        with monkeypatch.context() as patch:
            patch.setattr(saved_boot, "pass_over", lambda *_: 0)
            patch.setattr(pairing, "_by_count", lambda *_: None)
            assert Counter(quick) == Counter(findings(tmp_path, given)), edited


@pytest.mark.parametrize("derive", [None, "bus"])
def test_only_the_lines_near_a_wrong_one_are_parsed(derive, tmp_path, monkeypatch):
    def tick(number):
        typed = Record(RecordType.CONSOLE, b"unselected", 3, 2 * number - 1, number, 0xA1)
        return [typed, message(2 * number, b"text %d" % number, writer_seq=number, tick=number)]

    drain_into(tmp_path, *map(tick, range(1, 2001)), selections=frozenset({"bus"}))
    day = tmp_path / "bus" / TODAY
    day.write_bytes(day.read_bytes().replace(b'"text 500"', b'"other"'))
    parsed, check_line = [], busfile.check_line
    monkeypatch.setattr(
        busfile, "check_line", lambda raw, schema: parsed.append(raw) or check_line(raw, schema)
    )
    assert [(each.line, each.rule.id) for each in findings(tmp_path, derive) if each.rule] == [
        (500, "drain.message.text")
    ]
    assert len(parsed) < 300
