"""A maintainer's loop: a baseline of causes, a fix, a new fault, and the saved failures."""

import json
import os
import shutil
from pathlib import Path

import pytest

from buscheck.engine import stored
from buscheck.errors import UsageError
from tests.engine.test_commands import own_pytest
from tests.support import command, rows

RULE = "queue.dedupe.once"
TARGET = ["--python", "tests.engine.forgetful:Forgetful"]
NARROW = [*TARGET, "--rule", RULE, "--budget=quick", "--jobs=1"]


def check(faults, *flags, seed=1, kind="scenario", cwd=None):
    words = [*NARROW, "--check", kind, "--seed", seed, *flags]
    return command("buscheck", "run", *words, env={**os.environ, "FAULTS": faults}, cwd=cwd)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("first")
    done = check("recover", "--write-expect=known.txt", "--json=old.json", "--label=before", cwd=directory)
    assert done.returncode == 1, done.stderr
    return directory


@pytest.fixture(autouse=True)
def in_a_copy(first_run, tmp_path, monkeypatch):
    shutil.copytree(first_run, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_the_baseline_names_one_cause():
    rules, (cause,) = stored.read_expected("known.txt")
    assert (rules, cause["rule"], cause["cause"]) == (
        [],
        RULE,
        ["send", "wait", "recover", "send with dedupe_key"],
    )


@pytest.mark.parametrize(("kind", "seed"), [("search", 2), ("search", 3), ("vectors", 1)])
def test_a_known_cause_is_excused_whatever_is_searched(kind, seed):
    done = check("recover", "--expect=known.txt", kind=kind, seed=seed)
    assert (done.returncode, "1 expected" in done.stdout) == (0, True), done.stdout


def test_a_new_cause_under_a_listed_rule_fails_the_run_and_shows_in_the_diff():
    done = check("recover complete", "--expect=known.txt", "--json=new.json", "--html=new.html")
    assert done.returncode == 1
    assert f"FAILED {RULE} (must), a new cause: send, wait, complete" in done.stdout
    assert done.stdout.count("FAILED") == 1
    assert "A known cause" in Path("new.html").read_text()
    assert sorted(path.name for path in Path(stored.DIRECTORY).iterdir()) == [
        f"{RULE}.2.json",
        f"{RULE}.json",
    ]
    diff = command("buscheck", "report", "old.json", "new.json", "--diff")
    assert (diff.returncode, diff.stdout.splitlines()[-1]) == (1, "1 broke, 0 mended.")
    assert diff.stdout.startswith("From before (20")


def test_a_rule_that_is_listed_whole_excuses_every_cause():
    Path("plain.txt").write_text(f"{RULE}  # {{a reason}}\n")
    assert check("recover complete", "--expect=plain.txt").returncode == 0


def test_each_cause_is_shown():
    done = check("recover complete", "--json=new.json")
    row = rows(json.loads(Path("new.json").read_text()), "failed")[RULE]
    assert sorted(each["cause"][2] for each in (row["failure"], *row["other_causes"])) == [
        "complete",
        "recover",
    ]
    assert "cause 2 of 2" in done.stdout


def test_a_mended_cause_has_to_leave_the_list():
    done = check("", "--expect=known.txt", "--write-expect=known.txt", "--json=new.json")
    assert (done.returncode, "known.txt:2: this cause" in done.stderr) == (1, True)
    assert stored.read_expected("known.txt") == ([], [])
    diff = command("buscheck", "report", "old.json", "new.json", "--diff")
    assert (diff.returncode, f"mended {RULE}" in diff.stdout) == (0, True)


def test_a_run_that_did_not_finish_mends_nothing():
    assert check("hangs", "--json=new.json", "--timeout=1").returncode == 3
    diff = command("buscheck", "report", "old.json", "new.json", "--diff")
    assert (diff.returncode, "0 broke, 0 mended" in diff.stdout) == (3, True)


@pytest.mark.parametrize(
    ("faults", "status", "said"),
    [("recover", 1, "FAILED"), ("", 0, "held in 4 steps"), ("recover dies", 1, "queue.harness.answers")],
)
def test_a_folder_is_replayed(faults, status, said):
    done = command("buscheck", "replay", stored.DIRECTORY, *TARGET, env={**os.environ, "FAULTS": faults})
    assert (done.returncode, said in done.stdout) == (status, True)


def test_a_run_plays_saved_failures_first():
    done = check("recover", "--fail-fast", "--json=new.json")
    assert json.loads(Path("new.json").read_text())["figures"]["steps"] == 4
    assert "it stopped at its first failure" in done.stderr
    assert "never arose" not in done.stdout


def test_a_users_own_pytest_plays_a_folder(monkeypatch):
    monkeypatch.setenv("FAULTS", "recover")
    done = own_pytest(Path(), f"python={TARGET[1]!r}, replays={stored.DIRECTORY!r}, checks=['replay']")
    assert (done.returncode, "1 failed in" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (f"{RULE} {{", "known.txt:1 is not a rule and a cause"),
        (f'{RULE} {{"model": "queue"}}', "'steps' is a required property"),
        (f'{RULE} {{"model": "queue", "steps": []}} and more', "Extra data"),
        (f'{RULE} {{"model": "queue", "steps": [{{"op": "send", "too": "codex"}}]}}', "'too' was unexpected"),
        (f'{RULE} {{"model": "queue", "steps": [{{"op": "wait", "lease_seconds": NaN}}]}}', "not finite"),
        (f'{RULE} {{"steps": {"[" * 100_000}', "known.txt:1 is not a rule and a cause"),
    ],
    ids=["torn", "no-steps", "trailing", "mistyped", "nan", "deep"],
)
def test_a_bad_cause_is_refused_with_its_line(line, said):
    Path("known.txt").write_text(line)
    with pytest.raises(UsageError, match=said):
        stored.read_expected("known.txt")


@pytest.mark.parametrize("end", [b"\r\n", b"\r"])
def test_a_baseline_may_be_saved_by_any_editor(end):
    clean = stored.read_expected("known.txt")
    Path("known.txt").write_bytes(
        b"\xef\xbb\xbf" + Path("known.txt").read_bytes().replace(b"\n", b"  # why" + end)
    )
    assert stored.read_expected("known.txt") == clean
