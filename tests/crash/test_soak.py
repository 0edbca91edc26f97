import shlex
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("peer", [[], ["--peer", shlex.join([sys.executable, "-m", "busref"])]])
def test_a_short_soak_loses_nothing(peer):
    words = [sys.executable, ROOT / "benchmarks/soak.py", "--messages", "30", "--kills", "6", *peer]
    done = subprocess.run(words, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "0 lost, 0 stored twice, 0 completed twice" in done.stdout


def test_a_peer_that_drops_messages_fails_the_soak():
    words = [sys.executable, ROOT / "benchmarks/soak.py", "--messages", "6", "--kills", "0", "--peer", "true"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1
    assert "4 lost" in done.stdout
