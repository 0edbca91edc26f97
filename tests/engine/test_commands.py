"""`buscheck` as its users run it."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import busschemas
from buscheck import schemas
from tests.support import ROOT, command, rows

FAULTY = ["--python", "tests.queue.mail_faults:second_complete_refused"]
RULE = "queue.complete.idempotent"
NARROW = ["--rule", "queue.complete.*", "--check", "model", "--budget", "quick", "--seed", "5"]
FIXED = ["--rule", "queue.complete.*", "--check", "scenario", "--budget", "quick"]
"""Where a search would only find the same failure again."""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def failed_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("failed")
    reports = ["--json", "report.json", "--junit", "report.xml"]
    return directory, command("buscheck", "run", *FAULTY, *NARROW, *reports, "--jobs", 2, cwd=directory)


def test_a_failure_is_told_in_numbered_steps(failed_run):
    _, done = failed_run
    assert done.returncode == 1
    assert f"FAILED {RULE} (must)" in done.stdout
    assert "   4. complete the claim of message 1\n  expected: success" in done.stdout
    assert "observed: refused with not-a-claim" in done.stdout


def test_the_json_report_fits_its_schema(failed_run):
    report = json.loads((failed_run[0] / "report.json").read_text())
    assert schemas.problem("suite/report", report) is None
    assert list(rows(report, "failed")) == [RULE]
    assert all(row["checks"] > 0 for row in rows(report, "passed").values())
    assert rows(report, "skipped")["queue.dedupe.once"]["reason"] == "left out of this run"


def test_the_junit_report_has_a_case_for_each_rule(failed_run):
    suite = ElementTree.parse(failed_run[0] / "report.xml").find("testsuite")
    assert [case.get("name") for case in suite.findall("testcase[failure]")] == [RULE]
    assert (suite.get("failures"), suite.get("errors")) == ("1", "0")


def test_a_seed_repeats_its_run_with_any_number_of_jobs(failed_run, tmp_path):
    command("buscheck", "run", *FAULTY, *NARROW, "--json", "report.json", "--jobs", 1)
    first, second = (json.loads((each / "report.json").read_text()) for each in (failed_run[0], tmp_path))
    assert rows(first, "failed")[RULE]["failure"]["steps"] == rows(second, "failed")[RULE]["failure"]["steps"]
    assert first["verdict"] == second["verdict"]


def test_a_saved_failure_replays_until_it_is_mended(failed_run):
    saved = failed_run[0] / f"buscheck-failures/{RULE}.json"
    assert command("buscheck", "replay", saved, *FAULTY).returncode == 1
    mended = command("buscheck", "replay", saved)
    assert (mended.returncode, mended.stdout) == (0, f"{RULE} held in 4 steps.\n")


def test_replay_runs_without_hypothesis(failed_run, tmp_path):
    (tmp_path / "hypothesis.py").write_text("raise ImportError('not installed')")
    done = command("buscheck", "replay", failed_run[0] / f"buscheck-failures/{RULE}.json", *FAULTY)
    assert (done.returncode, done.stderr) == (1, "")


def test_a_replay_file_of_format_1_still_plays():
    done = command("buscheck", "replay", ROOT / "tests/engine/replay-format-1.json", *FAULTY)
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "not a replay file"),
        ("[" * 100_000, "nested more than 64"),
        ('{"format": 2, "rule": "", "model": "", "steps": []}', "$.format"),
        ('{"format": 1, "rule": "queue.nothing", "model": "queue", "steps": []}', "queue.nothing"),
        (json.dumps({"format": 1, "rule": RULE, "model": "queue", "steps": [{"op": "dance"}]}), "dance"),
        (
            json.dumps(
                {
                    "format": 1,
                    "rule": RULE,
                    "model": "queue",
                    "steps": [{"op": "save-stranger", "path": "../../../x"}],
                }
            ),
            "not a path inside the bus",
        ),
    ],
    ids=["empty", "deep", "later-format", "unknown-rule", "unknown-step", "path-outside"],
)
def test_a_bad_replay_file_is_refused_by_cause(tmp_path, content, said):
    (tmp_path / "bad.json").write_text(content)
    done = command("buscheck", "replay", "bad.json")
    assert done.returncode == 2
    assert said in done.stderr


@pytest.mark.parametrize(
    ("listed", "status", "said"),
    [
        (f"\ufeff# known\r\n\r\n{RULE}  # a reason\r\n", 0, "1 expected"),
        (
            f"{RULE}\nqueue.complete.moves\n",
            1,
            "'queue.complete.moves' is listed as a known failure, but passes",
        ),
        (f"{RULE}\nqueue.complete.typo\n", 1, "names no rule"),
    ],
    ids=["known", "passes", "no-rule"],
)
def test_known_failures(tmp_path, listed, status, said):
    (tmp_path / "known.txt").write_bytes(listed.encode())
    done = command("buscheck", "run", *FAULTY, *FIXED, "--expect", "known.txt", "--jobs", 1)
    assert done.returncode == status
    assert said in done.stdout + done.stderr


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--strict", "--fail-fast"], 1)])
def test_a_broken_should_fails_only_a_strict_run(flags, status):
    target = ["--python", "tests.queue.mail_faults:backslash_not_escaped"]
    done = command("buscheck", "run", *target, "--rule", "queue.message.yaml", "--check", "vectors", *flags)
    assert done.returncode == status
    assert "FAILED queue.message.yaml (should)" in done.stdout


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["run", "--profile", "qeue"], "no profile 'qeue'"),
        (["run", "--rule", "nothing.*"], "no rule matches"),
        (["run", "--harness", "a", "--python", "b:c"], "name one target"),
        (["run", "--harness", "'open"], "cannot split"),
        (["run", "--python", "module"], "MODULE:FACTORY"),
        (["run", "--timeout", "0"], "above zero"),
        (["run", "--jobs", "0"], "at least 1"),
        (["run", "--expect", "missing.txt"], "cannot read missing.txt"),
        (["run", "--json", "."], "cannot write"),
        (["rules", "queue.dedupe.onc"], "did you mean queue.dedupe.once"),
        (["validate", "missing"], "cannot read missing"),
        (["validate", "."], "is not an aotx bus file"),
    ],
)
def test_bad_usage_is_named(words, said):
    done = command("buscheck", *words)
    assert done.returncode == 2
    assert said in done.stderr


def test_a_repository_with_no_bus_is_named_as_one(tmp_path):
    (tmp_path / ".git").mkdir()
    done = command("buscheck", "validate", tmp_path)
    assert (done.returncode, "a repository with no .agent-bus" in done.stderr) == (2, True)


def test_rules_are_listed_and_explained():
    assert len(command("buscheck", "rules", "queue.dedupe").stdout.splitlines()) >= 4
    assert "source: coordinate-agents" in command("buscheck", "rules", "queue.dedupe.once").stdout


def test_export_writes_every_schema(tmp_path):
    assert command("buscheck", "export", "out").returncode == 0
    for name in busschemas.names():
        assert json.loads((tmp_path / f"out/schemas/{name}.json").read_bytes()) == busschemas.load(name)
    assert (tmp_path / "out/vectors/queue/message.json").exists()


def own_pytest(tmp_path, arguments, *flags):
    (tmp_path / "test_bus.py").write_text(f"import buscheck\ntest_bus = buscheck.suite({arguments})\n")
    words = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *flags]
    return subprocess.run(words, capture_output=True, text=True, timeout=300)


def test_the_checks_run_in_a_users_own_pytest(tmp_path):
    narrow = "rules=['queue.complete.*'], checks=['scenario'], budget='quick'"
    done = own_pytest(tmp_path, f"python={FAULTY[1]!r}, {narrow}", "-n", "2", "--buscheck-seed", "5")
    assert done.returncode == 1
    assert f"FAILED {RULE} (must)" in done.stdout
    assert "seed 5" in done.stdout


def test_an_incomplete_target_fails_a_users_own_pytest(tmp_path):
    harness = f"{sys.executable} {ROOT}/tests/engine/bad_harness.py none none"
    done = own_pytest(tmp_path, f"harness={harness!r}, checks=['vectors'], profiles=['queue']")
    assert done.returncode == 1
    assert "Incomplete" in done.stdout
