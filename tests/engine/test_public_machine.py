"""`buscheck.state_machine` and `buscheck.suite`, as they run in a user's own tests."""

import re
import subprocess
import sys

import pytest
from hypothesis import settings
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

import buscheck
from buscheck.engine import catalog
from buscheck.errors import NoVerdict, UsageError
from tests.device.test_links import Board, over_serial, over_tcp
from tests.support import ROOT, command

SEEDED = """
from hypothesis import settings
settings.register_profile("seeded", derandomize=True, database=None)
settings.load_profile("seeded")
"""

FAULTY = """
import buscheck
from busref.harness import Harness

class Forgetful(Harness):
    def handle(self, request):
        return super().handle({name: value for name, value in request.items() if name != "dedupe_key"})

class Crashing(Harness):
    def handle(self, request):
        return my_own_division() if request["op"] == "queue.status" else super().handle(request)

def my_own_division():
    return 1 / 0
"""


def short(factory, examples=50):
    """A `TestCase` whose examples have few moves, so that Hypothesis has little to shrink."""
    return (
        f"from hypothesis import settings\nTestIt = buscheck.state_machine('queue', python={factory}).TestCase\n"
        f"TestIt.settings = settings(TestIt.settings, stateful_step_count=3, max_examples={examples})\n"
    )


@pytest.fixture
def users_test(tmp_path):
    def run(source):
        (tmp_path / "conftest.py").write_text(SEEDED)
        (tmp_path / "test_mine.py").write_text(source)
        words = [sys.executable, "-m", "pytest", "-q"]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    return run


def briefly(machine, examples=3):
    run_state_machine_as_test(machine, settings=settings(machine.TestCase.settings, max_examples=examples))
    machine.connection.close()
    return machine.exercised


@pytest.mark.parametrize("profile", catalog.profiles())
def test_the_reference_passes_each_profiles_machine(profile):
    machine = buscheck.state_machine(profile, strict=True)
    assert issubclass(machine, RuleBasedStateMachine)
    assert len([rule for rule in briefly(machine) if rule.startswith(profile)]) >= 10


@pytest.mark.parametrize("link", [over_serial, over_tcp])
def test_a_machine_runs_on_a_board(link):
    with link(Board()) as target:
        assert "device.count.next" in briefly(buscheck.state_machine("device", **target))


def test_a_broken_must_raises_with_its_id_and_few_steps_that_replay(users_test, tmp_path):
    done = users_test(FAULTY + short("Forgetful"))
    (rule,) = set(re.findall(r"AssertionError: FAILED (\S+) \(must\)", done.stdout))
    assert done.returncode == 1 and rule.startswith("queue.")
    assert 1 <= len(set(re.findall(r"^E +(\d+)\. ", done.stdout, re.MULTILINE))) <= 2
    saved = tmp_path / "buscheck-failures" / f"{rule}.json"
    assert (
        command("buscheck", "replay", saved, "--python", "test_mine:Forgetful", cwd=tmp_path).returncode == 1
    )
    assert command("buscheck", "replay", saved).returncode == 0


@pytest.mark.parametrize(
    "test",
    [
        short("Crashing"),
        "test_bus = buscheck.suite(python=Crashing, rules=['queue.harness.*'], checks=['search'], budget='quick')",
    ],
    ids=["state_machine", "suite"],
)
def test_a_factorys_traceback_is_shown(users_test, test):
    done = users_test(FAULTY + test)
    assert done.returncode == 1
    assert all(
        each in done.stdout for each in ("queue.harness.answers", "my_own_division", "ZeroDivisionError")
    )


def manuals_example():
    return re.search(r"```python\n(.*?class .*?)```", (ROOT / "docs/machines.md").read_text(), re.DOTALL)[1]


def test_the_manuals_machine_passes_on_the_reference(users_test):
    source = manuals_example().replace(', harness="./my-harness"', "")
    done = users_test(f"{source}\nTestMine.settings = settings(TestMine.settings, max_examples=4)")
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout


def test_the_manuals_invariant_catches_what_no_must_forbids(users_test):
    target = 'python="tests.queue.mail_faults:lease_left_after_recover"'
    done = users_test(manuals_example().replace('harness="./my-harness"', target))
    assert done.returncode == 1
    assert re.search(r"> +assert len\(leases\)", done.stdout)
    assert "FAILED queue." not in done.stdout


def test_a_known_failure_does_not_raise(tmp_path):
    (tmp_path / "known.txt").write_text("queue.complete.lease\n")
    target = {"python": "tests.queue.mail_faults:lease_left_after_complete"}
    machine = buscheck.state_machine("queue", expect=str(tmp_path / "known.txt"), **target)
    assert "queue.complete.lease" in briefly(machine, 6)


class Idle:
    def handle(self, request):
        hello = {"ok": True, "name": "idle", "version": "0", "profiles": ["queue"]}
        return {"hello": hello, "open": {"ok": True}}.get(
            request["op"], {"ok": False, "error": "unsupported"}
        )


def test_a_target_that_supports_nothing_does_not_pass(users_test):
    source = "import buscheck\nfrom tests.engine.test_public_machine import Idle\n"
    done = users_test(source + short("Idle", 3))
    assert done.returncode == 1 and "no rule was put to the test" in done.stdout


def test_a_profile_that_is_unknown_or_not_declared_is_named():
    with pytest.raises(UsageError, match="there is no profile 'queues'"):
        buscheck.state_machine("queues")
    with pytest.raises(NoVerdict, match="does not declare the profile task"):
        briefly(buscheck.state_machine("task", python=Idle))


def test_a_wrong_step_is_named():
    machine = buscheck.state_machine("queue")()
    try:
        with pytest.raises(UsageError, match="lease_second"):
            machine.perform("wait", lease_second=1)
    finally:
        machine.teardown()
        machine.connection.close()
