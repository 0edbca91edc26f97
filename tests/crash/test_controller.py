"""The step controller by itself, on programs that are not the reference."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from buscheck.engine import catalog
from buscheck.engine.plan import Plan
from buscheck.engine.runner import run_check
from buscheck.stepping import faults, gate, power, seccomp
from buscheck.stepping.calls import Call, is_futile
from tests.crash.support import KINDS, outcome_of
from tests.support import ROOT, rows, run_suite

PYTHON = [sys.executable, "-I", "-S", "-c"]


def watch(root, command, answer=lambda call: 0):
    """The steps that a command takes, and how it ended."""
    steps, door = [], gate.Gate()

    def hold(held):
        if held.call.kind != "run" and not is_futile(held.call, str(root)):
            steps.append(held.call)
        held.answer(answer(held.call))

    door.watch(str(root), hold)
    try:
        done = subprocess.run([*door.prefix, *command], cwd=root, capture_output=True, start_new_session=True)
    finally:
        door.close()
    return list(map(str, steps)), done


@pytest.mark.usefixtures("controller")
class TestGate:
    def test_every_way_of_naming_a_file_is_read(self, tmp_path):
        program = """
import os
os.mkdir("d"); os.makedirs("d", exist_ok=True)
d = os.open("d", os.O_RDONLY)
f = os.open("a", os.O_WRONLY | os.O_CREAT, dir_fd=d)
os.writev(f, [b"a", b"b"]); os.pwrite(f, b"c", 2); os.fdatasync(f); os.ftruncate(f, 1)
os.rename("a", "./d/../b", src_dir_fd=d); os.link("b", os.path.abspath("c")); open("b", "w").close()
open("b").read(); open("/dev/null", "w").write("outside"); print("not a file")
os.unlink("b"); os.fsync(d); os.rmdir("d", dir_fd=os.open(".", os.O_RDONLY))
"""
        steps, done = watch(tmp_path, [*PYTHON, program])
        assert done.returncode == 0
        assert steps == [
            *("mkdir d", "create d/a", "write d/a", "write d/a", "sync d/a", "truncate d/a"),
            *("rename d/a -> b", "link b -> c", "truncate b", "unlink b", "sync d", "rmdir d"),
        ]

    def test_the_rarer_calls_are_read(self, tmp_path):
        program = """
import ctypes, mmap, os
os.mknod("a"); os.symlink("a", "s"); os.sync(); os.mknod("b"); libc = ctypes.CDLL(None)
libc.renameat2(-100, b"a", -100, b"b", 1); libc.renameat2(-100, b"a", -100, b"b", 2)
os.dup2(os.open("a", os.O_RDWR), 0); os.write(0, b"x")
mmap.mmap(os.open("a", os.O_RDONLY), 1, prot=mmap.PROT_READ); mmap.mmap(0, 1, mmap.MAP_PRIVATE); mmap.mmap(0, 1)
os.symlink(os.getcwd(), "../link"); os.mkdir("../link/d"); os.rename("b", "../gone")
"""
        (root := tmp_path / "root").mkdir()
        steps, done = watch(root, [*PYTHON, program])
        assert done.returncode == 0
        assert steps == [
            *("create a", "symlink s", "syncfs .", "create b", "exchange a -> b", "write a", "map a"),
            *("mkdir d", "rename b"),
        ]

    def test_threads_and_children_are_held_too(self, tmp_path):
        program = """
import os, subprocess, threading
thread = threading.Thread(target=os.mkdir, args=["by-thread"]); thread.start(); thread.join()
subprocess.run(["mkdir", "by-child"])
"""
        assert watch(tmp_path, [*PYTHON, program])[0] == ["mkdir by-thread", "mkdir by-child"]

    def test_a_static_binary_is_held(self, tmp_path):
        source = '#include <sys/stat.h>\nint main(void) { return mkdir("made", 0777); }'
        build = ["cc", "-static", "-x", "c", "-", "-o", tmp_path / "static"]
        if not shutil.which("cc") or subprocess.run(build, input=source.encode()).returncode:
            pytest.skip("needs a C compiler and a static libc")
        assert watch(tmp_path, ["./static"])[0] == ["mkdir made"]

    def test_a_failed_call_is_not_made(self, tmp_path):
        _, done = watch(
            tmp_path, [*PYTHON, "import os; os.mkdir('d')"], lambda call: 28 * (call.kind == "mkdir")
        )
        assert b"No space left on device" in done.stderr
        assert os.listdir(tmp_path) == []

    def test_the_target_inherits_nothing_of_the_launcher(self, tmp_path, monkeypatch):
        for name in ("LC_ALL", "LC_CTYPE", "LANG"):
            monkeypatch.delenv(name, raising=False)
        command = ["sh", "-c", "grep SigIgn /proc/self/status; env | sort; ls /proc/self/fd"]
        assert watch(tmp_path, command)[1].stdout == subprocess.check_output(command, cwd=tmp_path)


@pytest.mark.usefixtures("controller")
def test_a_harness_under_a_wrapper_is_killed_and_reaped():
    wrapped = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-m", "busref", "harness"]
    outcome = outcome_of("queue.crash.hurry", {"harness": shlex.join(wrapped)})
    assert (outcome.failures, outcome.counts["queue.lock.dead"]) == ({}, 1)


@pytest.mark.usefixtures("controller")
def test_a_target_that_works_out_of_sight_is_skipped():
    detached = ["setsid", "--wait", sys.executable, "-m", "busref", "harness"]
    outcome = outcome_of("queue.race.claims", {"harness": shlex.join(detached)})
    assert (outcome.skipped, outcome.counts) == (faults.UNSEEN, {})


@pytest.mark.usefixtures("controller")
@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@pytest.mark.parametrize(
    "check", ["queue.crash.claim", "queue.crash.settle", "queue.crash.power", "queue.race.claims"]
)
def test_the_node_example_passes(check):
    target = {"harness": shlex.join(["node", str(ROOT / "conformance/harnesses/node/harness.mjs")])}
    assert outcome_of(check, target).failures == {}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems are told that they need Linux")
def test_without_the_library_the_rules_are_skipped_with_the_remedy(monkeypatch):
    monkeypatch.setattr(seccomp, "LIBRARY", "libseccomp-absent.so")
    monkeypatch.setattr(seccomp, "compiled", seccomp.compiled.__wrapped__)
    monkeypatch.setattr(gate, "unavailable", gate.unavailable.__wrapped__)
    row = rows(run_suite(profiles=["queue"], kinds=KINDS), "skipped")["queue.publish.atomic"]
    assert "install libseccomp2" in row["reason"]


def test_a_target_that_the_suite_did_not_start_is_left_alone():
    plan = Plan()
    with plan.connect() as connection:
        connection.target.owned = False
        assert run_check(catalog.checks()["queue.crash.send"], plan, connection).skipped == gate.NOT_OURS


class TestPower:
    @staticmethod
    def states(root, *steps):
        """The files that a cut can leave after these steps, which are done here as the target would."""
        (root / "top/new").mkdir(parents=True)
        disk = power.Disk(root, "top")
        for kind, *paths in map(str.split, steps):
            disk.observe(Call(kind, *(f"top/{path}".removesuffix("/.") for path in paths)))
            first, *rest = (root / "top" / path for path in paths)
            {
                "create": Path.touch,
                "truncate": lambda path: path.write_text("data"),
                "rename": Path.rename,
            }.get(kind, lambda path: None)(first, *rest)
        disk.observe(None)
        files = (
            {path[4:]: data.decode() for path, data in loss.tree.items() if data is not None}
            for loss in disk.losses()
        )
        return {json.dumps(each) for each in files}

    def test_a_full_publication_is_safe(self, tmp_path):
        steps = ("create t", "truncate t", "sync t", "rename t new/m", "sync new")
        assert self.states(tmp_path, *steps) == {'{"new/m": "data"}'}

    def test_an_unsynced_file_can_be_empty(self, tmp_path):
        steps = ("create t", "truncate t", "rename t new/m", "sync new")
        assert self.states(tmp_path, *steps) == {'{"new/m": "data"}', '{"new/m": ""}'}

    def test_an_unsynced_rename_can_be_undone_but_never_half_done(self, tmp_path):
        steps = ("create t", "truncate t", "sync t", "rename t new/m", "rename new/m new/n")
        assert self.states(tmp_path, *steps) == {'{"t": "data"}', '{"new/m": "data"}', '{"new/n": "data"}'}
