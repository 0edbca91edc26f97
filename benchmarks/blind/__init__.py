"""Faults that were written with no sight of the suite, a round to a file. docs/detection.md has the method."""

import compileall
import shlex
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from buscheck.engine.outcome import Outcome
from buscheck.engine.plan import Plan
from buscheck.engine.runner import run_check

ROOT = Path(__file__).parents[2]
TREES = {
    "reference": ("spec", "reference"),
    "node": ("conformance/harnesses",),
    "c": ("conformance/harnesses",),
}


class Fault(NamedTuple):
    id: str
    profile: str
    target: str
    rule: str
    story: str
    edits: list[dict[str, str]]
    mended_by: str = ""
    """If it was missed at first sight: the check that catches it now."""
    left_because: str = ""
    """Or else why it is still missed."""

    def targets(self, scratch: Path) -> list[dict[str, str]]:
        """Plant it in a copy, and give the flags that name that. A drain is tried on a ring as well."""
        for tree in TREES[self.target]:
            _compile(tree)
            shutil.copytree(ROOT / tree, scratch / tree)
        for edit in self.edits:
            source = (scratch / edit["file"]).read_text(encoding="utf-8")
            if source.count(edit["right"]) != 1:
                raise ValueError(f"{self.id}: {edit['file']} no longer has {edit['right']!r} just once")
            (scratch / edit["file"]).write_text(
                source.replace(edit["right"], edit["wrong"]), encoding="utf-8"
            )
        examples = scratch / "conformance/harnesses"
        if self.target == "node":
            return [{"harness": shlex.join(["node", str(examples / "node/harness.mjs")])}]
        if self.target == "c":
            build = ["make", "-C", str(examples / "c/examples"), "host", f"OUT={scratch}", "CFLAGS=-O0 -w"]
            subprocess.run(build, check=True, capture_output=True)
            return [{"harness": shlex.quote(str(scratch / "host"))}]
        busref = ["env", f"PYTHONPATH={scratch}/spec:{scratch}/reference", sys.executable, "-m", "busref"]
        on_a_ring = [{"aotx-drain": shlex.join([*busref, "drain"])}] * (self.profile == "drain")
        return [{"harness": shlex.join([*busref, "harness"])}, *on_a_ring]

    def hunt(self, scratch: Path, seed: int, only: str = "") -> Outcome:
        """Run its profile at the quick budget, until a *must* is broken; or `only` one check, until any rule is."""
        outcome = Outcome("none")
        for target in self.targets(scratch):
            plan = Plan(
                target, profiles=[self.profile], budget="quick", seed=seed, strict=bool(only), fail_fast=True
            )
            with plan.connect() as connection:
                for check in (each for each in plan.checks() if only in ("", each.name)):
                    found = run_check(check, plan, connection)
                    broken = {rule: each for rule, each in found.failures.items() if plan.fails_the_run(rule)}
                    if broken:
                        return replace(found, failures=broken)
                    outcome.trouble = outcome.trouble or found.trouble
        return outcome


@cache
def _compile(tree: str) -> None:
    """Copies then come with their bytecode. Python compiles an edited file again, since its date has changed."""
    compileall.compile_dir(ROOT / tree, quiet=1)


def rounds() -> dict[int, list[Fault]]:
    files = sorted(Path(__file__).parent.glob("round-*.toml"))
    return {
        int(file.stem[6:]): [
            Fault(**each) for each in tomllib.loads(file.read_text(encoding="utf-8"))["fault"]
        ]
        for file in files
    }
