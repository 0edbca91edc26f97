"""An event journal as a file: where it may be, and what each line shows."""

import json
import tracemalloc
from argparse import ArgumentParser

import pytest

import busvectors
from buscheck import schemas
from buscheck.agentbus.events import validate as events_validate
from buscheck.commands import validate as validate_command
from busref.agentbus import Bus
from busspec.agentbus import records
from busspec.agentbus.audit import stories
from busspec.agentbus.events import record
from tests.audit.support import JOURNAL, findings, level, verdicts

RECORDED = next(
    c["journal"] for c in busvectors.load("events/journal")["cases"] if c["id"] == "recorded-torn"
)
FIRST = json.loads(RECORDED.partition("\n")[0])


def numbered(number, **fields):
    return json.dumps({**FIRST, "sequence": number, "eventId": f"evt_{number:036}", **fields}) + "\n"


def new_journal(repository):
    Bus(repository).init()
    (path := repository / ".agent-bus" / JOURNAL).parent.mkdir(exist_ok=True)
    return path


def validate(capsys, *words):
    validate_command.add_flags(parser := ArgumentParser())
    return validate_command.main(parser.parse_args(map(str, words))), capsys.readouterr().out


def test_each_line_is_judged(tmp_path):
    added = [
        json.dumps(FIRST) + "\n",
        numbered(3, type="NOTE", data={"log": ["token=abc"]}),
        numbered(4, type="NOTE", data={"in": [{"apiKey": "abc"}]}),
        numbered(5, type="NOTE", data={"maxTokens": "many", "password": "[REDACTED]", "key": "a token"}),
        numbered(6, type="lower"),
        numbered(6, type="NOTE", other=1, role="\ud800"),
        numbered(7, data={"log": "x" * 200_000}),
    ]
    (tmp_path / "copy").write_text(RECORDED + "".join(added))
    found = [(each.line, each.rule and each.rule.id, level(each)) for each in findings(tmp_path / "copy")]
    assert [each for each in found if each[1] != "task.record.unique"] == [
        (6, None, "note"),
        (9, "events.journal.sequence", "must"),
        (9, "events.record.id", "must"),
        (10, "events.journal.no-gap", "should"),
        (10, "events.sanitize.text", "should"),
        (11, "events.sanitize.keys", "should"),
        (13, "events.record.schema", "must"),
        (14, "events.record.schema", "must"),
        (15, "events.record.bounded", "must"),
    ]


@pytest.mark.parametrize(
    "name", ["runtime.jsonl", "2000-01-01-aotx.jsonl", "bug.txt", f".agent-bus/{JOURNAL}"]
)
@pytest.mark.parametrize("start", ["", "\ufeff", '\r\n{"torn\n'])
def test_a_copy_is_known_by_what_it_holds(name, start, tmp_path, capsys):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(start + numbered(1, data={"run": "aotx"}) + numbered(2, type="NOTE"))
    code, said = validate(capsys, "--strict", tmp_path / name)
    assert code == 0
    assert said.endswith("in 2 events.\n")


def test_a_journal_with_no_event_is_not_called_valid(tmp_path, capsys):
    (tmp_path / "runtime.jsonl").write_text(numbered(1), encoding="utf-16")
    code, said = validate(capsys, tmp_path / "runtime.jsonl")
    assert code == 3
    assert "not UTF-8" in said


@pytest.mark.parametrize(
    "line",
    [
        b"",
        b"{}",
        b' {"a":1}\r',
        b'\xef\xbb\xbf{"a":1}',
        b'{"a":NaN}',
        b"{}{}",
        b"[{}",
        b'{"a":"\xff"}',
        b"\x0c{}",
        b'"}',
    ]
    + [b'{"a":' * depth + b"1" + b"}" * depth for depth in (64, 65, 5000)],
    ids=lambda line: str(line[:12]),
)
def test_the_quick_reader_agrees_with_that_of_records(line):
    assert record.fields_of(line) == records.read(line)


@pytest.mark.parametrize(
    "text",
    [
        "Bearer x",
        "Authorization: Basic x",
        "--passwd x",
        "https://me:x@host",
        "api_key=x",
        "cookie:x",
        "secret=x",
    ],
)
def test_each_kind_of_label_is_suspected(text, tmp_path):
    line = numbered(1, data={"log": text})
    escaped = line.replace(text, "".join(f"\\u{ord(char):04x}" for char in text))
    for each in (line, escaped):
        (tmp_path / "copy").write_text(each)
        assert verdicts(tmp_path / "copy") == {"should events.sanitize.text"}


def test_findings_past_the_limit_are_counted_and_not_explained(tmp_path, capsys, monkeypatch):
    explained = []
    counting = events_validate.SCHEMA._replace(misfit=lambda event: explained.append(event) or "wrong")
    monkeypatch.setattr(events_validate, "SCHEMA", counting)
    monkeypatch.setattr(validate_command, "MAX_SAVED", 30)
    (tmp_path / "copy").write_text("".join(numbered(n, type="wrong") for n in range(1, 501)))
    code, said = validate(capsys, tmp_path / "copy", "--json", tmp_path / "found.json")
    saved = json.loads((tmp_path / "found.json").read_text())
    assert (code, len(explained), len(saved["findings"])) == (1, 30, 30)
    assert saved["counts"] == {"events.record.schema": 500}
    assert "... and 480 more of events.record.schema" in said


def test_lost_messages_are_each_found_once_in_bounded_memory(git_repository, capsys, monkeypatch):
    monkeypatch.setattr(stories, "MAX_STRANGERS", 100)
    path = new_journal(git_repository)
    # The first and the last were not completed, and the others crowd neither out.
    kinds = ["BUS_MESSAGE_SENT", *["BUS_MESSAGE_PROCESSED"] * 4998, "BUS_MESSAGE_SENT"]
    path.write_text("".join(numbered(n, type=kind, messageId=f"{n:0256}") for n, kind in enumerate(kinds, 1)))
    validate(capsys, git_repository)
    tracemalloc.start()
    _, said = validate(capsys, git_repository)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all(f":{n}: must: the message {n:0256} reached new/" in said for n in (1, 5000))
    assert "4,998 should" in said
    assert peak < 5000 * 300


def test_a_pruned_backlog_is_not_blamed_for_being_too_long_to_remember(git_repository, monkeypatch):
    monkeypatch.setattr(stories, "MAX_STRANGERS", 20)
    path = new_journal(git_repository)
    told = [(f"BUS_MESSAGE_{stage}", f"m{n}") for stage in ("SENT", "PROCESSED") for n in range(100)]
    path.write_text("".join(numbered(n, type=kind, messageId=of) for n, (kind, of) in enumerate(told, 1)))
    assert verdicts(git_repository) == {"should queue.message.kept"}


def test_torn_lines_do_not_crowd_out_a_dead_lock(git_repository, capsys):
    path = new_journal(git_repository)
    path.write_text('{"torn\n' * 30)
    path.with_name(".append.lock").write_text(f"{2**31 - 1}\n")
    code, said = validate(capsys, "--strict", git_repository)
    assert (code, said.count("readers skip"), said.count("this lock is dead")) == (0, 20, 1)


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (FIRST, None),
        (FIRST | {"schemaVersion": 2}, "at $.schemaVersion: 1 was expected, not 2"),
        (FIRST | {"taskId": None}, 'at $.taskId: null is not of type "string"'),
        (FIRST | {"role": "\ud800"}, None),
        (FIRST | {"sessionId": ""}, None),
        (FIRST | {"data": "\ud800"}, "at $.data: '\\ud800' is not of type 'object'"),
    ],
)
def test_a_misfit_is_explained_by_its_place_and_value(value, said):
    assert schemas.first_problem("events/event", value) == said
