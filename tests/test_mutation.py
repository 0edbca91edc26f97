"""The mutation tool. `tox -e mutation` runs these first; elsewhere Cosmic Ray is absent and they are skipped."""

import subprocess
import sys

import pytest

pytest.importorskip("cosmic_ray")

from benchmarks.mutation import bench, results, sandbox
from benchmarks.mutation.population import PROFILES, Mutant, Population
from buscheck.engine import catalog

PROGRAM = {
    "busref/agentbus/queue/verbs.py": """
from busspec.agentbus import rules
from busspec.agentbus.rules import Box

class Verbs:
    def send(self, request: dict | None) -> int | None:
        if request:
            raise ValueError(f"{request + 1}")
        return rules.used() + Box().opened()
""",
    "busspec/agentbus/rules.py": """
LIMIT = 10
SPARE = 20

def used():
    return LIMIT

def unused():
    return 30

class Box:
    def opened(self):
        return 40

    def shut(self):
        return 50
""",
}


def population_of(folder, preamble=""):
    for name, text in PROGRAM.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(preamble + text)
    return Population(folder)


@pytest.fixture
def confinement():
    if problem := sandbox.problem():
        pytest.skip(problem)


def test_every_profile_is_sampled():
    assert set(PROFILES) == set(catalog.profiles())


def test_the_population_is_what_the_verbs_reach(tmp_path):
    population = population_of(tmp_path)
    assert sorted(mutant.change()[0] for mutant in population.sample(1, "queue", 99)) == [
        "- LIMIT = 10",
        "- if request:",
        "- return 40",
        "- return rules.used() + Box().opened()",
    ]
    assert population.left_out == {"that no verb reaches": 3, "in annotations and error messages": 4}


def test_a_sample_follows_its_seed_and_outlasts_edits_elsewhere(tmp_path):
    def drawn(seed, preamble=""):
        return [mutant.id for mutant in population_of(tmp_path, preamble).sample(seed, "queue", 3)]

    assert drawn(1) == drawn(1, "SPARE_TOO = None\n") != drawn(2)


def test_only_equivalent_mutants_leave_the_count_and_the_list_is_checked():
    outcomes = {
        "a": bench.BROKEN_RULE,
        "b": bench.NO_VERDICT,
        "c": bench.SURVIVED,
        "d": bench.SURVIVED,
        "e": bench.UNDECIDED,
    }
    rows = [
        {"id": name, "profile": "queue", "where": "", "change": [], "outcome": outcome, "detail": ""}
        for name, outcome in outcomes.items()
    ]
    listed = {
        name: {"kind": kind}
        for name, kind in {"a": "equivalent", "c": "equivalent", "d": "allowed", "z": "missed"}.items()
    }
    assert list(results.table(rows, listed))[-1].endswith("| 2/4 = 50% |")
    assert [line[0] for line in results.disagreements(rows, listed, set(outcomes))] == ["z", "a", "e"]


def test_the_sandbox_writes_only_to_its_own_scratch_folder(confinement, tmp_path):
    tmp_path.chmod(0o777)
    run = sandbox.run(["sh", "-c", "touch /shown/made; touch /tmp/made && echo done"], {"/shown": tmp_path})
    assert (run.stdout, list(tmp_path.iterdir())) == ("done\n", [])


def test_the_sandbox_cannot_signal_our_processes(confinement):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as ours:
        run = sandbox.run([sys.executable, "-c", f"import os; os.kill({ours.pid}, 0)"], {})
    assert "ProcessLookupError" in run.stderr


def test_a_mutant_of_the_spec_reaches_the_target_and_not_the_suite(confinement, tmp_path, monkeypatch):
    copies = bench.Bench(tmp_path)
    file = copies.target / "busspec/aotx/records.py"
    mutant = Mutant("", ("device",), file, "", "", 0)
    # Were the suite to share this fault, the two would agree on the bytes.
    monkeypatch.setattr(Mutant, "source", lambda self: f"{file.read_text()}\nMAGIC = b'XXXX'\n")
    assert copies.judge(mutant).outcome == bench.BROKEN_RULE
