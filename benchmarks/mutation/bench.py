"""Two copies of the code, one for the suite and one to mutate, and what `buscheck run` says of a mutant."""

import compileall
import json
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from py_compile import PycInvalidationMode
from typing import NamedTuple

from benchmarks.mutation import sandbox
from benchmarks.mutation.population import Mutant

COPIES = {
    "suite": ("spec/busspec", "conformance/buscheck", "schemas/busschemas", "vectors/busvectors"),
    "target": ("spec/busspec", "reference/busref"),
}
STAGES = (("vectors", "model"), ("crash", "race"))
SUITE_SEED = 1
TIMEOUT, PATIENT_TIMEOUT = 10, 30

# `buscheck run` itself, except that a failure is only replayed and not shrunk, which would take most of the time.
BUSCHECK = """
import contextlib, io, sys
from buscheck import cli
from buscheck.engine import shrink
shrink.MAX_REPLAYS = 1
with contextlib.redirect_stdout(io.StringIO()):
    status = cli.main()
if status in (0, 1, 3):
    print(open("/tmp/report.json").read())
sys.exit(status)
"""

BROKEN_RULE, NO_VERDICT, SURVIVED, UNDECIDED = "broken rule", "no verdict", "survived", "undecided"


class Result(NamedTuple):
    outcome: str
    detail: str = ""
    sure: bool = True


class Bench:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.target = folder / "target"
        self._passed: set[tuple[str, tuple[str, ...]]] = set()
        for copy, packages in COPIES.items():
            for package in packages:
                destination = folder / copy / Path(package).name
                shutil.copytree(
                    sandbox.ROOT / package, destination, ignore=shutil.ignore_patterns("__pycache__")
                )
        # By hash, so that a mutated file is never mistaken for its compiled original.
        compileall.compile_dir(folder, quiet=1, invalidation_mode=PycInvalidationMode.CHECKED_HASH)

    def judge(self, mutant: Mutant) -> Result:
        changed = self._folder / "mutant.py"
        changed.write_text(mutant.source(), "utf-8")
        overlay = {f"/target/{mutant.file.relative_to(self.target)}": changed}
        for kinds in STAGES:
            for profile in mutant.profiles:
                result = self._run(profile, kinds, overlay, TIMEOUT)
                if not result.sure:  # a busy machine could have caused it, so it has to happen twice
                    result = self._run(profile, kinds, overlay, PATIENT_TIMEOUT)
                if result.outcome != SURVIVED:
                    self._require_pass(profile, kinds)
                    return result
        return Result(SURVIVED)

    def _require_pass(self, profile: str, kinds: tuple[str, ...]) -> None:
        """A kill means something only if the unmutated copy passes the very same run."""
        if (profile, kinds) not in self._passed:
            if (result := self._run(profile, kinds, {}, PATIENT_TIMEOUT)).outcome != SURVIVED:
                raise SystemExit(f"the unmutated copy does not pass {profile}: {result.detail}")
            self._passed.add((profile, kinds))

    def _run(self, profile: str, kinds: tuple[str, ...], overlay: Mapping[str, Path], timeout: int) -> Result:
        harness = shlex.join(["env", "PYTHONPATH=/target", sys.executable, "-P", "-m", "busref", "harness"])
        words = [
            "env",
            "PYTHONPATH=/suite",
            sys.executable,
            "-P",
            "-c",
            BUSCHECK,
            "run",
            "--harness",
            harness,
        ]
        words += [
            f"--profile={profile}",
            *(f"--check={kind}" for kind in kinds),
            "--budget=quick",
            "--strict",
        ]
        words += ["--fail-fast", "--jobs=1", f"--seed={SUITE_SEED}", f"--timeout={timeout}"]
        shown = {f"/{copy}": self._folder / copy for copy in COPIES} | dict(overlay)
        try:
            run = sandbox.run([*words, "--json=/tmp/report.json"], shown)
        except subprocess.TimeoutExpired:
            return Result(UNDECIDED, f"still running after {sandbox.SECONDS} s")
        if kinds != STAGES[0] and "no check fits" in run.stderr:
            return Result(SURVIVED)
        if not run.stdout:
            return Result(
                UNDECIDED, f"status {run.returncode}, with no report: {run.stderr[-500:]}", sure=False
            )
        report = json.loads(run.stdout)
        if run.returncode == 1:
            failed = [row for row in report["rules"] if row["status"] == "failed"]
            repeated = any(row["failure"]["repeatable"] for row in failed)
            return Result(BROKEN_RULE, " ".join(row["id"] for row in failed), sure=repeated)
        if run.returncode == 3:
            untested = [f"{row['id']} is untested" for row in report["rules"] if row["status"] == "untested"]
            return Result(NO_VERDICT, [*report["problems"], *untested, ""][0][-1500:], sure=False)
        return Result(SURVIVED)
