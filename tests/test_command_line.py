"""What every `busref` command does with its arguments and its streams."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import busspec
from buscheck.agentbus.workspace import snapshot
from busref import cli, startup
from busref.agentbus import Bus, Tasks, places
from busref.agentbus.events import cli as events
from busref.agentbus.graph import cli as graph
from busref.agentbus.queue import cli as queue
from busref.agentbus.session import cli as session
from busref.agentbus.task import cli as task
from busref.arguments import REQUIRED
from tests import transcript
from tests.support import command

FLAGS = {
    **{name: [*queue.FLAGS.get(name, ()), places.ROOT] for name in queue.CHANGING | queue.READING},
    **{name.replace(".", " "): each.flags for name, each in (task.COMMANDS | session.COMMANDS).items()},
    **{f"task graph-{name}": each.flags for name, each in graph.COMMANDS.items()},
    "events": events.FLAGS,
}
SEND = ["send", "--from", "codex", "--to", "antigravity", "--type", "IMPLEMENT", "--subject", "s"]
BUSREF = [sys.executable, "-m", "busref"]


@pytest.fixture
def bus(git_repository, monkeypatch):
    monkeypatch.chdir(git_repository)
    return Bus()


@pytest.fixture
def busref(bus, monkeypatch, capfd):
    def run(*words):
        monkeypatch.setattr("sys.argv", ["busref", *words])
        try:
            status = cli.main()
        except SystemExit as end:
            status = end.code
        return status, *capfd.readouterr()

    return run


def each_flag(wanted):
    """Each command's words with all that it requires but one flag, and that flag."""
    for name, flags in FLAGS.items():
        for flag in filter(wanted, flags):
            needed = [
                each.word
                for each in flags
                if each.default is REQUIRED or (name, each.field) == ("launch", "agent")
            ]
            yield [*name.split(), *(f"{word}=1" for word in needed if word != flag.word)], flag.word


def test_the_page_is_true(tmp_path):
    transcript.run_page("commands.md", tmp_path)


# Help.


def test_these_are_all_the_commands():
    assert {name.split()[0] for name in FLAGS} | {"drain", "harness"} == cli.COMMANDS.keys()


def test_help_lists_the_flags_of_any_command(busref):
    for name, flags in FLAGS.items():
        status, output, _ = busref("help", *name.split())
        assert (status, output) == busref(*name.split(), "--help")[:2]
        assert output.startswith(f"usage: busref {name} ") and all(flag.word in output for flag in flags)
    for name in ("task", "task graph", "release", "session", "drain", "harness"):
        assert busref("help", *name.split())[1].startswith(f"usage: busref {name}")
    assert "no command 'sned'" in busref("help", "sned")[2]
    assert not os.path.exists(".agent-bus")


def test_the_version(busref):
    assert busref("--version") == (0, f"busref {busspec.VERSION}\n", "")


# Arguments.


def test_no_text_is_taken_that_is_not_utf8(busref):
    for words, flag in each_flag(lambda flag: flag.kind in (str, list) and not flag.is_path):
        status, _, errors = busref(*words, flag, "caf\udce9")
        assert status == 1 and f"{flag} is not UTF-8 (byte 3)" in errors, words
    assert not os.path.exists(".agent-bus")


def test_no_flag_drops_a_value_in_silence_or_takes_another_flag_for_one(busref):
    drain = [(["drain"], flag) for flag in ("--journal", "--derive", "--now", "--ring-fd")]
    for words, flag in [*each_flag(lambda flag: flag.kind not in (bool, list)), *drain]:
        assert f"{flag} is given twice" in busref(*words, flag, "1", f"{flag}=2", "--help")[2], words
        assert f"write {flag}=VALUE" in busref(*words, flag, "--help")[2], words
    assert "--all takes no value" in busref("events", "--all=no")[2]
    assert not os.path.exists(".agent-bus")


def test_of_two_values_the_last_is_taken(bus, busref):
    for _ in range(2):
        status, path, _ = busref(*SEND, "--body", "first", "--body", "last")
    assert (status, Path(path.strip()).read_text().endswith("---\nlast\n")) == (0, True)
    for words, shown in [("--all --limit 1", 1), ("--limit 1 --all", 2)]:
        assert len(busref("events", *words.split())[1].splitlines()) == shown


def test_a_text_comes_from_its_flag_or_from_its_file_and_not_both(busref):
    for words, flag in each_flag(lambda flag: flag.word.endswith("-file")):
        words += ["--id=task-a1"] if words[0] == "task" and "--id=1" not in words else []
        words = [word.replace("--id=1", "--id=task-a1") for word in words]
        assert "not both" in busref(*words, flag, __file__, flag.removesuffix("-file"), "text")[2], words


def test_an_empty_file_does_not_pass_for_an_absent_text(busref, tmp_path):
    (empty := tmp_path / "empty").write_text("\n")
    Bus().add_agent("absent", "generic-cli", command=str(tmp_path / "no-program"))
    for words in (
        "task create --title t --spec-file",
        "session open --agent absent --prompt-file",
        "launch --agent absent --prompt-file",
    ):
        assert f"{empty} is empty" in busref(*words.split(), str(empty))[2]


@pytest.mark.parametrize("words", ["status", "init", "events", "task list", "session list"])
def test_a_place_with_no_repository_is_named(busref, tmp_path, monkeypatch, words):
    assert "/ is not in a git work tree" in busref(*words.split(), "--root", "/")[2]
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    assert "the current directory has been deleted" in busref(*words.split())[2]


def test_a_number_that_makes_no_sense_is_refused(busref):
    for words, flag in each_flag(lambda flag: flag.kind in (int, float)):
        for value in ("x", "", "-1", "nan", "1e999", "9" * 5000):
            assert busref(*words, flag, value)[0] == 1, (words, flag, value)


def test_a_path_may_hold_any_bytes(tmp_path):
    root = tmp_path / "caf\udce9"
    try:
        root.mkdir()
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    subprocess.run(["git", "init", "-q", root], check=True)
    (root / "body").write_text("b")
    sent = command("busref", *SEND, "--body-file", root / "body", "--root", root, text=False)
    assert os.path.isfile(sent.stdout.removesuffix(b"\n"))


def test_a_locale_that_is_not_utf8_changes_nothing(bus):
    options = {
        "env": os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"},
        "text": False,
    }
    assert "café".encode() in command("busref", "task", "create", "--title", "café", **options).stdout
    assert "café".encode() in command("busref", "events", **options).stdout
    assert "'café'".encode() in command("busref", "wait", "--agent", "café", **options).stderr


# Streams.

SPOILT = [
    "closed",
    "broken",
    pytest.param("full", marks=pytest.mark.skipif(sys.platform != "linux", reason="/dev/full")),
]


def spoilt(how, descriptors, *words):
    """Run a command with these of its standard streams closed, full, or pipes that nobody reads."""
    with ExitStack() as stack:
        reading, writing = os.pipe()
        os.close(reading)
        stack.callback(os.close, writing)
        file = stack.enter_context(open("/dev/full", "wb")) if how == "full" else writing
        streams = {("stdin", "stdout", "stderr")[each]: file for each in descriptors}
        close = (lambda: [os.close(each) for each in descriptors]) if how == "closed" else None
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.run([*BUSREF, *words], **pipes | streams, preexec_fn=close, text=True, timeout=120)


@pytest.mark.parametrize("how", SPOILT)
def test_a_command_that_has_changed_the_bus_succeeds_though_it_cannot_print(bus, how):
    assert spoilt(how, (0, 1, 2), *SEND, "--body", "b").returncode == 0
    claimed = spoilt(how, [1], "wait", "--agent", "antigravity")
    assert claimed.returncode == 0
    assert Path(claimed.stderr.split()[-1]).read_text().endswith("---\nb\n")
    created = spoilt(how, [1], "task", "create", "--title", "t", "--json")
    assert created.returncode == 0 and Tasks().all()["tasks"][0]["id"] in created.stderr


@pytest.mark.parametrize("how", SPOILT)
@pytest.mark.parametrize("words", ["status", "events", "send --help"])
def test_a_command_that_only_shows_fails_if_it_cannot(bus, how, words):
    bus.send("codex", "antigravity", "IMPLEMENT", "s", "b")
    done = spoilt(how, [1], *words.split())
    cause = {"closed": "Bad file descriptor", "full": "No space left on device"}.get(how)
    assert (done.returncode, done.stderr) == (
        (1, f"busref: standard output: {cause} [system]\n") if cause else (141, "")
    )


@pytest.mark.parametrize("how", SPOILT)
def test_an_error_that_cannot_be_told_keeps_its_status_and_stays_off_standard_output(bus, how):
    done = spoilt(how, [2], "wait", "--agent", "nobody")
    assert (done.returncode, done.stdout) == (1, "")


def test_a_closed_standard_input_is_not_an_empty_one(bus, git_repository):
    before = snapshot(git_repository)
    for words in ([*SEND, "--body-file", "-"], ["harness"]):
        assert (
            spoilt("closed", [0], *words).stderr == "busref: standard input: Bad file descriptor [system]\n"
        )
    assert snapshot(git_repository) == before


def test_streams_that_do_not_block_lose_nothing(bus):
    spec, (stdin, feed), (drain, stdout) = "x" * 190_000, os.pipe(), os.pipe()
    for descriptor in (stdin, stdout):
        os.set_blocking(descriptor, False)
    words = [*BUSREF, "task", "create", "--title", "t", "--spec-file", "-", "--json"]
    with (
        subprocess.Popen(words, stdin=stdin, stdout=stdout) as child,
        open(drain, "rb", buffering=0) as output,
    ):
        os.close(stdin)
        os.close(stdout)
        with open(feed, "wb", buffering=0) as given:
            for at in range(0, len(spec), 20):
                given.write(spec[at : at + 20].encode())
        printed = b"".join(iter(lambda: output.read(20), b""))
    assert (child.returncode, json.loads(printed)["task"]["spec"]) == (0, spec)


# Starting.

# It prints what the named tuples of a command's modules are made of, which of the deferred modules were imported
# all the same, and what a module that is not ours gets of them.
HURRIED = """
import sys
from busref import cli, startup
if sys.argv.pop(1) == "hurried":
    startup.hurry()
for words in sys.argv[1:]:
    sys.argv[1:] = words.split()
    cli.main()
classes = {each for name, module in sys.modules.items() if name.startswith("bus") for each in vars(module).values()
           if isinstance(each, type) and hasattr(each, "_fields")}
print(sorted((each.__module__, each.__qualname__, each._fields, repr(each._field_defaults).split(" at ")[0],
              [name for name in dir(each) if not name.startswith(("__", "_finish"))]) for each in classes))
print([name for name in ("signal", "typing") if "__file__" in vars(sys.modules[name])])
import datetime, signal, typing
from busspec import rules
print(typing.NamedTuple.__module__, repr(signal.SIGINT), datetime.__file__, typing.get_args(rules.Level))
"""


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="there `typing` is not deferred")
def test_a_hurried_command_has_the_same_classes_and_others_get_the_real_modules(bus):
    lines = [
        " ".join([*SEND, "--body b --dedupe-key k"]),
        "wait --agent antigravity",
        "complete --message-path none",
        "state --agent codex --state IDLE",
        "status",
    ]
    assert {line.split()[0] for line in lines} == set(startup.HURRIED)

    def last_lines(how):
        bus.send("codex", "antigravity", "IMPLEMENT", "s", "b")
        # Without site packages, one of which may import `typing` as Python starts.
        path = os.pathsep.join(str(Path(each.__file__).parents[1]) for each in (busspec, cli))
        words = [sys.executable, "-S", "-c", HURRIED, how, *lines]
        printed = subprocess.check_output(words, env=os.environ | {"PYTHONPATH": path}, text=True)
        return printed.splitlines()[-3:]

    classes, imported, afterwards = last_lines("plain")
    assert ("'Draft'" in classes, imported) == (True, "['signal', 'typing']")
    assert last_lines("hurried") == [classes, "[]", afterwards]
