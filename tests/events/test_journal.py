import json
import os
import random
import subprocess
import sys
from itertools import islice, product

import jsonschema
import pytest

import busschemas
import busvectors
from busref.agentbus import Bus, Refused
from busref.agentbus.events import choices, journal, lines, reading
from busref.agentbus.task.tasks import Tasks
from busspec.agentbus import records
from busspec.agentbus.events import record
from busspec.agentbus.events.journal import JOURNAL, LOCK
from busspec.agentbus.events.reading import Query

SCHEMA = jsonschema.Draft202012Validator(busschemas.load("events/event"))


def cases(name):
    return pytest.mark.parametrize("case", busvectors.load(name)["cases"], ids=lambda case: case["id"])


@pytest.fixture
def bus(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    made = Bus(tmp_path)
    made.init()
    made.store.ensure_directories("events")
    return made


@pytest.fixture
def file(bus, tmp_path):
    return tmp_path / ".agent-bus" / JOURNAL


def sequences(bus, **query):
    return [event["sequence"] for event in reading.read(bus.store, Query(**query))]


def busref(bus, *words):
    command = [sys.executable, "-m", "busref", "events", "--root", bus.store.root, *words]
    return subprocess.run(command, capture_output=True, text=True)


@cases("events/event")
def test_the_reader_and_the_schema_agree_with_the_vectors(case):
    assert SCHEMA.is_valid(case["value"]) == case["valid"]
    assert (record.read(json.dumps(case["value"]).encode()) is not None) == case["valid"]


@cases("events/sanitizing")
def test_sanitizing(case):
    assert choices.sanitize(case["data"]) == case["stored"]


@cases("events/journal")
def test_an_append_goes_on_from_any_journal(case, bus, file):
    file.write_bytes(case["journal"].encode())
    assert sequences(bus) == case["sequences"]
    journal.append(bus.store, "NEXT")
    assert sequences(bus) == [*case["sequences"], case["next"]]
    assert file.read_bytes().startswith(case["journal"].encode())


@pytest.mark.parametrize("char", ["\0", "€", "😀", '"', "\ud800"])
def test_the_largest_event_fits_a_line(char):
    for data in ({str(n): char * 9000 for n in range(8)}, {"one": char * 5400}):
        drafted = choices.draft("X" * 128, data, dict.fromkeys(record.IDS, char * 600))
        line = records.compact(record.numbered(drafted, "0" * 36, record.MAX_SEQUENCE, 0))
        assert SCHEMA.is_valid(record.read(line[:-1]))


def test_a_secret_in_a_key_an_id_or_a_summary_is_hidden():
    data = {"Bearer hunter2": 1, **{str(n): "x" * 8000 + " token=hunter2" for n in range(9)}}
    assert "hunter2" not in json.dumps(choices.draft("XX", data, {"role": "secret: hunter2"}))
    assert choices.sanitize({"Bearer hunter2": float("nan")}) == {"Bearer [REDACTED]": None}


def test_both_walks_find_the_same_events_wherever_blocks_fall(bus, file):
    chance = random.Random(1)
    for number in range(60):
        journal.append(bus.store, "XX", {"text": "€" * chance.choice([0, 1300, 8000]), "n": number})
        with file.open("ab") as out:
            out.write(chance.choice([b"", b"", b"\n", b"{torn", b"\xff" * 70_000, b" " * 131_072]))
    expected = [line for line in file.read_bytes().split(b"\n") if line.startswith(b'{"schemaVersion"')]
    with file.open("rb") as opened:
        back = list(lines.backwards(opened.fileno(), file.stat().st_size))
        forth = [event for _, event in lines.forwards(opened.fileno(), 0) if event]
    assert len(expected) == 60
    assert forth == [event for _, event in reversed(back)] == [json.loads(line) for line in expected]
    assert [offset for offset, _ in reversed(back)] == [file.read_bytes().index(line) for line in expected]


def test_queries(bus):
    for number in range(1, 11):
        journal.append(bus.store, "EVEN" if number % 2 == 0 else "ODD", taskId=f"task-{number % 3}x")
    assert sequences(bus, limit=3) == [8, 9, 10]
    assert sequences(bus, after=2, limit=3) == [3, 4, 5]
    assert sequences(bus, after=0, limit=1) == [1]
    assert sequences(bus, after=10) == []
    assert sequences(bus, types=["EVEN"], ids={"taskId": "task-1x"}) == [4, 10]
    assert sequences(bus, types=["ODD"], limit=2) == [7, 9]
    for bad in ({"limit": 0}, {"after": -1}, {"types": ["odd"]}):
        with pytest.raises(Refused):
            sequences(bus, **bad)


@pytest.mark.parametrize(
    "ask",
    [
        lambda store: Tasks(store.root).recover_inspect("task-a1")["recentEvents"],
        lambda store: list(reading.read(store, Query({"taskId": "task-a1"}))),
        lambda store: list(reading.read(store, Query({"taskId": "task-a1"}, limit=None))),
        lambda store: list(reading.read(store, Query(types=["TASK_CREATED", "TASK_STOPPED"]))),
        lambda store: list(reading.read(store, Query(after=1, limit=2))),
        lambda store: list(reading.read(store, Query(after=1500, limit=2))),
        lambda store: list(reading.read(store, Query(limit=2))),
        lambda store: list(islice(reading.follow(store, Query({"taskId": "task-a1"})), 2)),
    ],
    ids=["inspect", "task", "all", "types", "early", "middle", "last", "follow"],
)
def test_a_reader_parses_few_lines_but_those_that_it_gives(ask, bus, file, monkeypatch):
    Tasks(bus.store.root).create("A Task", task_id="task-a1")
    other = json.loads(file.read_bytes()) | {"taskId": "task-a10", "type": "OTHER"}
    with file.open("ab") as out:
        out.writelines(records.compact(other | {"sequence": number}) for number in range(2, 3000))
    journal.append(bus.store, "TASK_STOPPED", taskId="task-a1")
    parsed, read = [], record.read
    monkeypatch.setattr(record, "read", lambda line: parsed.append(line) or read(line))
    assert len(ask(bus.store)) == 2
    assert len(parsed) < 60


def test_every_query_gives_what_the_spec_selects_however_lines_are_spelt(bus, file):
    chance, first, written = random.Random(1), journal.append(bus.store, "XX"), []
    for number in range(1, 200):
        about = {"taskId": chance.choice(["task-a1", "task-a10", "é/"]), "type": chance.choice(["XX", "YY"])}
        line = json.dumps(first | about | {"sequence": 2 * number}, ensure_ascii=chance.random() < 0.5)
        escaped = line.replace("task-a", "task-\\u0061").replace('"YY', '"\\u0059Y').replace("/", "\\/")
        written += [
            chance.choice([line, escaped]),
            *chance.choice([[], [], [""], [line[:150]], ["x" * 5000]]),
        ]
    file.write_text("\n".join(written))
    events = record.sound_events(file.read_bytes())
    assert len(events) == 199
    for ids, types, after, limit in product(
        [{}, {"taskId": "task-a1"}, {"taskId": "é/"}], [(), ["YY"]], [None, 1, 200, 201, 398], [3, None]
    ):
        query = Query(ids, types, after, limit)
        assert list(reading.read(bus.store, query)) == query.select(events), query
        assert reading.recent(bus.store, 3, **ids) == Query(ids, limit=3).select(events)


def test_following_survives_a_half_written_line_and_a_new_journal(bus, file, monkeypatch):
    for _ in range(3):
        line = records.compact({**journal.append(bus.store, "OLD"), "sequence": 4})

    def add(data):
        with file.open("ab") as out:
            out.write(data)

    def replace():
        file.unlink()
        for _ in range(9):
            journal.append(bus.store, "NEW")

    changes = iter([lambda: add(line[:50]), lambda: add(line[50:]), replace])
    monkeypatch.setattr(reading.time, "sleep", lambda _: next(changes)())
    followed = reading.follow(bus.store, Query(after=2))
    assert [next(followed)["sequence"] for _ in range(4)] == [3, 4, 1, 2]


def test_writers_in_several_processes_leave_no_gap(bus):
    script = (
        "import sys; from busref.agentbus import Bus; from busref.agentbus.events import journal\n"
        "store = Bus(sys.argv[1]).store\n"
        "for _ in range(50):\n"
        "    while not journal.append(store, 'XX'): pass"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, bus.store.root]) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert sequences(bus, limit=None) == list(range(1, 201))


def test_a_lock_is_broken_only_when_abandoned(bus, tmp_path):
    ended = subprocess.Popen(["git", "--version"], stdout=subprocess.DEVNULL)
    ended.wait()
    lock = tmp_path / ".agent-bus" / LOCK
    for owner, age, broken in [(ended.pid, 0, True), ("", 3, True), (os.getpid(), 3, False), (1, 31, True)]:
        lock.write_text(f"{owner}\n")
        os.utime(lock, (lock.stat().st_mtime - age,) * 2)
        assert (journal.append(bus.store, "XX") is not None) == broken
        assert lock.exists() != broken


@pytest.mark.parametrize("kind", ["directory", "symbolic", "hard", "pipe"])
def test_a_blocked_journal_fails_no_operation(kind, bus, file, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("mine")
    {
        "directory": file.mkdir,
        "symbolic": lambda: file.symlink_to(outside),
        "hard": lambda: file.hardlink_to(outside),
        "pipe": lambda: os.mkfifo(file),
    }[kind]()
    bus.send("codex", "codex", "QUESTION", "s", "b")
    assert "/processed/" in bus.complete(bus.wait("codex", timeout_seconds=0))
    assert outside.read_text() == "mine"
    assert busref(bus).stderr.endswith("[unsafe-path]\n")


def test_the_bus_hooks(bus, tmp_path):
    (tmp_path / ".agent-bus/inbox/antigravity/new/0.md").write_text("no header")
    for _ in range(2):
        bus.send(
            "codex", "antigravity", "IMPLEMENT", "s", "the body", dedupe_key="task:task-a1:round:1:implement"
        )
    bus.wait("antigravity", timeout_seconds=0, lease_seconds=1)
    Bus(tmp_path, lambda: bus.store.now() + 5000).recover()
    claim = bus.wait("antigravity", timeout_seconds=0)
    bus.complete(claim)
    bus.complete(claim)
    events = list(reading.read(bus.store, Query()))
    kinds = [event["type"].removeprefix("BUS_MESSAGE_") for event in events]
    assert kinds == ["SENT", "QUARANTINED", "PROCESSING", "RECOVERED", "PROCESSING", "PROCESSED"]
    del events[1]
    assert {(event["taskId"], event["messageId"]) for event in events} == {
        ("task-a1", events[0]["messageId"])
    }
    assert "the body" not in json.dumps(events)


def test_recover_inspect_gives_the_tasks_own_events(bus):
    tasks = Tasks(bus.store.root)
    for task in ("task-a1", "task-a10"):
        tasks.create("A Task", task_id=task)
    assert [event["taskId"] for event in tasks.recover_inspect("task-a1")["recentEvents"]] == ["task-a1"]


def test_the_command_counts_the_lines_that_it_skips(bus, file):
    line = json.dumps({**journal.append(bus.store, "XX"), "sequence": 2.0})
    file.write_text(f"\ufeff{line}\r\n\r\nnot JSON\n{line[:50]}")
    shown = busref(bus)
    assert (shown.stdout.split()[0], shown.returncode) == ("2", 0)
    assert "skipped: 2;" in shown.stderr


def test_the_command_filters_and_lets_no_text_steer_the_terminal(bus):
    assert busref(bus).stdout == ""
    journal.append(bus.store, "ONE", {"\x1b[2J": "\x9b€"}, taskId="task-a1")
    journal.append(bus.store, "TWO", taskId="task-a10")
    assert busref(bus, "--task", "task-a1").stdout.split()[2:] == ["ONE", "task-a1", '\\x1b[2J="\\x9b€"']
    assert json.loads(busref(bus, "--type", "TWO", "--json", "--all").stdout)["sequence"] == 2
    assert busref(bus, "--limit", "0").stderr.endswith("[bad-value]\n")
