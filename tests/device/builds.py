"""Building the C examples."""

import shutil
import subprocess
from pathlib import Path

import pytest

KIT = Path(__file__).parents[2] / "conformance" / "harnesses" / "c"
EXAMPLES = KIT / "examples"


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)} on PATH")


def run(*words, **options):
    done = subprocess.run([str(word) for word in words], capture_output=True, timeout=300, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-4000:]
    return done.stdout.decode()


def make(goal, out, edits=(), examples=EXAMPLES, **variables):
    """Build an example in `out`. Each edit replaces one piece of the bus's source."""
    source = (examples / "bus.c").read_text()
    for old, new in edits:
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    out.mkdir(exist_ok=True)
    (out / "bus.c").write_text(source)
    if edits:
        variables["CFLAGS"] = "-O0 -w"
    # Long runs of appends are for tests/test_blind.py, which has a race that needs them.
    variables = {"OUT": out, "BUS": out / "bus.c", "CPPFLAGS": "-DTIMES=2000", **variables}
    run("make", "-C", examples, goal, *(f"{name}={value}" for name, value in variables.items()))
    return out / {"firmware": "firmware.elf"}.get(goal, goal)
