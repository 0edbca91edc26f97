"""Nothing is green while something that was asked for went unjudged, and a run that is stopped loses nothing."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from buscheck import schemas, signals
from buscheck.agentbus import workspace
from buscheck.agentbus.queue.driver import QueueDriver
from buscheck.engine import shrink, stored
from buscheck.engine.plan import Plan
from buscheck.engine.trial import Trial
from buscheck.reports import junit, progress, terminal
from busref.harness import Harness
from tests.engine.test_commands import own_pytest
from tests.engine.test_loop import RULE, TARGET
from tests.support import ROOT, command, rows, run_suite

FORGETFUL = {"python": TARGET[1]}
KEYED = {"op": "send", "dedupe_key": "k"}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def is_red(xml):
    return bool(
        ElementTree.fromstring(xml).findall(".//failure") + ElementTree.fromstring(xml).findall(".//error")
    )


@pytest.mark.parametrize(("how", "said"), [("dies", "Segmentation fault"), ("raises", 'forgetful.py", line')])
def test_a_step_with_no_answer_fails_a_run_of_one_rule(monkeypatch, how, said):
    monkeypatch.setenv("FAULTS", f"recover {how}")
    report = run_suite(FORGETFUL, rules=[RULE], kinds=["scenario"], shrink=False)
    assert report["verdict"] == "fails"
    assert said in rows(report, "failed")["queue.harness.answers"]["failure"]["observed"]


@pytest.mark.parametrize(
    ("choices", "said"),
    [
        (
            {"kinds": ["crash", "vectors"], "rules": ["queue.crash.*", "queue.config.damaged"]},
            "could not run",
        ),
        (
            {"kinds": ["vectors"], "rules": ["queue.sync.file", "queue.config.damaged"]},
            "you asked for queue.sync.file",
        ),
        ({"kinds": [], "rules": ["queue.sync.file"]}, "you asked for queue.sync.file"),
        (
            {"kinds": ["vectors"], "profiles": ["queue", "device"], "rules": ["queue.config.damaged"]},
            "device.*",
        ),
    ],
)
def test_what_was_named_and_not_judged_is_incomplete(choices, said):
    report = run_suite(factory=Harness, **choices)  # in this process it cannot be stepped
    assert report["verdict"] == "incomplete"
    assert said in "".join(report["problems"])
    assert is_red(junit.render(report))


def test_junit_has_times_and_only_the_profiles_that_were_asked_for():
    xml = junit.render(run_suite(factory=Harness, profiles=["device"], kinds=["vectors"]))
    cases = ElementTree.fromstring(xml).findall(".//testcase")
    assert ({case.get("classname") for case in cases}, is_red(xml)) == ({"device"}, False)
    assert all(float(case.get("time")) >= 0 for case in cases)


def test_an_old_git_skips_the_graphs_with_its_version(monkeypatch):
    monkeypatch.setattr(workspace, "lacking_git", workspace.lacking_git.__wrapped__)
    monkeypatch.setattr(workspace, "git", lambda *_: "git version 2.34.1")
    report = run_suite(factory=Harness, profiles=["graph"], kinds=[])
    assert (report["verdict"], rows(report, "failed")) == ("incomplete", {})
    assert "git 2.38 or later, and PATH has git version 2.34.1" in terminal.summary(report).plain


@pytest.mark.parametrize(
    "ending",
    [
        "exit 139",
        "printf 'Traceback (most recent call last):\\nKeyError: 1\\n' >&2; exit 1",
        "printf 'panic: runtime error: index out of range\\n' >&2; exit 2",
        "echo \"thread 'main' panicked at src/main.rs:2:5:\" >&2; exit 101",
        "printf 'Error: no\\n    at clean (file:///bus.mjs:10:3)\\n' >&2; exit 1",
    ],
    ids=["signal", "python", "go", "rust", "node"],
)
def test_a_crash_behind_a_command_line_is_no_refusal(ending):
    script = f'[ "$1" = clean ] && {{ {ending}; }}; exec {shlex.quote(sys.executable)} -m busref "$@"'
    with Plan({"agent-bus-cli": shlex.join(["sh", "-c", script, "bus"])}).connect() as connection:
        trial = Trial(connection, QueueDriver).play([{"op": "clean", "confirm": "yes"}])
    assert list(trial.outcome.failures) == ["queue.harness.answers"]


@pytest.mark.parametrize(
    ("steps", "status", "said"),
    [
        ([KEYED], 3, "its situation never arose"),
        ([KEYED, KEYED, {"op": "wait"}, {"op": "complete"}, KEYED], 3, "does not support queue.complete"),
        ([KEYED, {"op": "send", "dedupe-key": "k"}], 2, "'dedupe-key' was unexpected"),
    ],
)
def test_a_replay_holds_only_if_it_was_judged(monkeypatch, steps, status, said):
    monkeypatch.setenv("FAULTS", "lacks-complete")
    Path("steps.json").write_text(json.dumps({"format": 1, "rule": RULE, "model": "queue", "steps": steps}))
    done = command("buscheck", "replay", "steps.json", *TARGET)
    assert (done.returncode, said in done.stdout + done.stderr) == (status, True)


@pytest.mark.parametrize("flags", [[], ["--derive", "bus"]])
def test_validating_nothing_is_incomplete(flags):
    Path("empty.jsonl").touch()
    done = command("buscheck", "validate", "empty.jsonl", *flags)
    assert (done.returncode, done.stderr.count("buscheck: ")) == (3, 1 + bool(flags))


@pytest.mark.parametrize("flags", [[], ["-n2"]])
def test_an_incomplete_verdict_is_red_in_pytests_own_junit(flags):
    harness = f"{sys.executable} {ROOT}/tests/engine/bad_harness.py none none"
    narrow = "checks=['vectors'], rules=['queue.config.damaged']"
    done = own_pytest(Path(), f"harness={harness!r}, {narrow}", "--junitxml=own.xml", *flags)
    assert (done.returncode, is_red(Path("own.xml").read_text())) == (1, True)


@pytest.mark.parametrize(
    ("stop", "jobs"), [(signal.SIGTERM, 1), (signal.SIGINT, 2), (signal.SIGALRM, 2), (signal.SIGKILL, 1)]
)
def test_a_run_that_is_stopped_keeps_what_it_found(tmp_path, stop, jobs):
    """SIGALRM is how the time limit comes."""
    (tmp_path / "tmp").mkdir()
    Path("report.json").write_text('{"verdict": "conforms"}')
    words = [*TARGET, "--rule", RULE, "--check=model", "--time-limit=500", "--timeout=500", f"--jobs={jobs}"]
    words = [sys.executable, "-m", "buscheck", "run", *words, "--json=report.json", "--junit=report.xml"]
    environment = {**os.environ, "FAULTS": "recover then-hangs", "TMPDIR": str(tmp_path / "tmp")}
    with subprocess.Popen(words, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
        assert b"found a failure" in next(line for line in run.stderr if b" checks done " not in line)
        children = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(stop)
        run.wait()
        for child in children if stop == signal.SIGKILL else ():
            with suppress(psutil.Error):
                child.kill()
    report = json.loads(Path("report.json").read_text())
    assert (schemas.problem("suite/report", report), "cut_short" in report) == (None, True)
    assert [each["rule"] for each in stored.Folder().saved()][:1] == [RULE]
    if stop != signal.SIGKILL:
        assert run.returncode == (1 if stop == signal.SIGALRM else 130)
        assert rows(report, "failed")[RULE]["failure"]["stopped_early"]
        assert (is_red(Path("report.xml").read_text()), os.listdir("tmp")) == (True, [])


def test_the_time_limit_ends_a_run_that_has_found_nothing_as_incomplete():
    done = command(
        "buscheck", "run", "--profile=queue", "--budget=deep", "--time-limit=0.5", "--write-expect=k"
    )
    assert (done.returncode, "time limit of 0.5 s" in done.stderr, os.listdir()) == (3, True, [])


def test_a_signal_waits_for_the_cleanup(monkeypatch):
    monkeypatch.setattr(signals, "_received", [])
    done = []
    with pytest.raises(KeyboardInterrupt), signals.held():
        signals._stop(signal.SIGTERM, None)
        done.append(True)
    assert done


def test_progress_is_told_without_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    ticks = []
    with progress.Bar(3, "checks done", lambda: ticks.append(True)) as bar:
        bar.finished()
        while len(ticks) < 2:
            time.sleep(0.01)
    assert "1 of 3 checks done" in capsys.readouterr().err


def test_shrinking_says_when_it_gave_up(monkeypatch):
    monkeypatch.setenv("FAULTS", "recover")
    steps = [KEYED, {"op": "status"}, {"op": "wait", "lease_seconds": 0.001}, {"op": "recover"}, KEYED]
    with Plan(FORGETFUL).connect() as connection:
        failure = Trial(connection, QueueDriver).play(steps).outcome.failures[RULE]
        assert not shrink.shrink(failure, connection).stopped_early
        monkeypatch.setattr(shrink, "MAX_REPLAYS", 2)
        assert "stopped early" in terminal.story_text(shrink.shrink(failure, connection).as_json())


class Boastful(Harness):
    def handle(self, request):
        return super().handle(request) | {"name": "bus\nConforms" + "!" * 10**6}


@pytest.mark.parametrize(("flags", "lines"), [([], range(4, 9)), (["--verbose"], range(20, 60))])
def test_a_pass_is_brief_and_a_targets_name_keeps_to_its_line(flags, lines):
    done = command(
        "buscheck", "run", "--python", f"{__name__}:Boastful", "--profile=device", "--check=vectors", *flags
    )
    assert (done.returncode, done.stdout.count("\nConforms")) == (0, 1)
    assert len(done.stdout.splitlines()) in lines
    assert len(done.stdout) < 5000


@pytest.mark.parametrize("program", ["busref", "buscheck"])
def test_windows_is_pointed_to_wsl(program):
    code = f"import sys, {program}.cli as cli; sys.platform = 'win32'; sys.exit(cli.main())"
    done = subprocess.run([sys.executable, "-c", code, "run"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "WSL" in done.stderr) == (2, 1, True)
