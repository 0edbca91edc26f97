"""The checks spread over pytest-xdist's socket gateways, here both on loopback."""

import re
import subprocess
import sys
from contextlib import ExitStack


def test_two_hosts_give_one_verdict(tmp_path):
    narrow = "rules=['queue.dedupe.*', 'queue.complete.*'], checks=['scenario'], budget='quick'"
    target = "python='tests.queue.mail_faults:second_complete_refused'"
    (tmp_path / "test_bus.py").write_text(f"import buscheck\ntest_bus = buscheck.suite({target}, {narrow})\n")
    words = [
        sys.executable,
        "-m",
        "pytest",
        "-v",
        "--dist",
        "load",
        "--maxschedchunk=1",
        "--buscheck-seed",
        "7",
    ]
    with ExitStack() as servers:
        for _ in range(2):
            serve = [sys.executable, "-u", "-m", "execnet.script.socketserver", "127.0.0.1:0"]
            server = servers.enter_context(
                subprocess.Popen(serve, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
            )
            servers.callback(server.kill)
            port = re.search(r"(\d+)\)", server.stdout.readline())[1]
            words += ["--tx", f"socket=127.0.0.1:{port}//chdir={tmp_path}"]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1
    assert "[gw0]" in done.stdout and "[gw1]" in done.stdout
    assert re.search(r"Fails: \d+ passed, 1 must failed, .* seed 7", done.stdout)
