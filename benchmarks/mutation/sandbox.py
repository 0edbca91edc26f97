"""A mutant deletes files and signals processes, and does it wrongly. This is where it may.

The sandbox has its own processes and network, sees only what it needs and that read-only, and can write only
to a /tmp in memory that ends with it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NOBODY = 65534
SCRATCH_BYTES = 1 << 30
MEMORY_BYTES = 2 << 30
"""For each process."""
PROCESSES = 512
SECONDS = 900

PROBE = """
import os, resource, sys
folder, outsider, memory = sys.argv[1:]
assert os.getuid() != 0, "it runs as root"
assert os.readlink("/proc/self/ns/pid") != outsider, "it shares our processes"
assert resource.getrlimit(resource.RLIMIT_DATA)[1] == int(memory), "its memory has no limit"
assert os.access("/tmp", os.W_OK), "it has no scratch folder"
assert not os.path.exists(folder), "it sees our temporary files"
for path in ("/shown", "/usr", "/etc", sys.prefix):
    assert os.statvfs(path).f_flag & os.ST_RDONLY, f"{path} is not read-only"
"""


def run(words: Sequence[str], shown: Mapping[str, Path]) -> subprocess.CompletedProcess[str]:
    """Run a command that sees each of `shown` at its key. Raises `TimeoutExpired`, leaving nothing running."""
    command = [
        "bwrap",
        "--die-with-parent",
        "--new-session",
        "--unshare-pid",
        "--unshare-net",
        "--unshare-ipc",
    ]
    command += ["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"]
    command += ["--perms", "1777", "--size", str(SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    for path in _installation():
        for parent in reversed(path.parents[:-1]):
            command += ["--dir", str(parent)]
        command += ["--ro-bind", str(path), str(path)]
    for inside, outside in shown.items():
        command += ["--ro-bind", str(outside), inside]
    command += ["--remount-ro", "/"]
    if os.getuid() == 0:
        command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        command += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--inh-caps=-all"]
    command += ["prlimit", f"--data={MEMORY_BYTES}", f"--nproc={PROCESSES}", "--core=0"]
    # Dropping root cancels --die-with-parent for the command, so it also carries its own limit.
    command += ["timeout", "--signal=KILL", str(SECONDS + 10), *words]
    environment = {
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "HOME": "/tmp",
        "TMPDIR": "/tmp",
        "LANG": "C.UTF-8",
    }
    return subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=SECONDS
    )


def _installation() -> list[Path]:
    """The system and Python, without the checkout."""
    libraries = [each for each in sys.path if Path(each).name in ("site-packages", "dist-packages")]
    paths = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", sys.base_prefix, sys.prefix, *libraries]
    return [path for path in map(Path, dict.fromkeys(paths)) if path.exists()]


def problem() -> str | None:
    """Why no mutant may be run on this machine."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    with tempfile.TemporaryDirectory() as folder:
        facts = [folder, os.readlink("/proc/self/ns/pid"), str(MEMORY_BYTES)]
        os.chmod(folder, 0o755)
        probe = run([sys.executable, "-I", "-c", PROBE, *facts], {"/shown": Path(folder)})
    return f"the sandbox does not hold: {probe.stderr.strip()}" if probe.returncode else None
