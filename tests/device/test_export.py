"""What `buscheck export` gives a C programmer builds by itself."""

import subprocess

import pytest

import busvectors
from tests.device.builds import KIT, make, needs, run
from tests.device.variations import FAULTS
from tests.support import command

pytestmark = needs("cc", "make")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    directory = tmp_path_factory.mktemp("an export")
    assert command("buscheck", "export", directory).returncode == 0
    return directory / "c"


def test_it_holds_the_kit_and_the_examples(exported):
    for source in (*KIT.glob("*.[ch]"), *KIT.glob("examples/*")):
        if source.is_file():
            assert (exported / source.relative_to(KIT)).read_bytes() == source.read_bytes()


@pytest.mark.parametrize("slots", [32, 256])
def test_the_example_matches_the_vectors_as_c_data(exported, tmp_path, slots):
    ranges = [case["slots"] for case in busvectors.load("device/append")["cases"]]
    cases = sum(least <= slots <= most for least, most in ranges)
    selftest = make("selftest", tmp_path, examples=exported / "examples", SLOTS=slots)
    assert run(selftest) == f"{cases} passed, 0 failed\n"


def test_the_vectors_as_c_data_catch_a_fault(exported, tmp_path):
    selftest = make("selftest", tmp_path, FAULTS["cut-at-159"].edits, exported / "examples")
    done = subprocess.run([selftest], capture_output=True, text=True)
    assert done.returncode == 1
    assert "text-of-160 breaks device.text.whole" in done.stdout


@needs("g++")
def test_the_vectors_compile_as_cpp(exported):
    source = b'#include "buscheck_vectors.h"\nconst buscheck_vector *first = buscheck_vectors;\n'
    run("g++", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-I", exported, "-xc++", "-", input=source)
