"""Handing the checks of `buscheck run` to pytest, apart from any pytest settings of the user's."""

import io
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest

from buscheck import pytest_plugin, pytest_results, signals
from buscheck.engine.outcome import Failure, Outcome
from buscheck.engine.plan import Plan
from buscheck.engine.profile import Check
from buscheck.reports.progress import Bar

TEST_MODULE = """\
import gc
import json
from pathlib import Path

from buscheck import signals
from buscheck.engine.plan import Plan
from buscheck.pytest_suite import as_test

signals.unwind_when_stopped()  # each worker is a process of its own
gc.set_threshold(50_000)  # checks make few cycles, and looking for them is a tenth of a run
fields, names = json.loads(Path(__file__).with_name("plan.json").read_bytes())
plan = Plan(**fields)
test = as_test(plan, [check for check in plan.checks() if check.name in names], Path(__file__).with_name("found"))
"""


class _Listener:
    def __init__(self, outcomes: list[Outcome], bar: Bar, has_workers: bool) -> None:
        self._outcomes, self._bar, self._has_workers = outcomes, bar, has_workers
        self.was_interrupted = False

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._bar.starting(nodeid.partition("[")[2].removesuffix("]"))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if sent := pytest_plugin.sent_with(report):
            self._outcomes.append(pytest_results.unpack(sent))
            self._bar.finished()

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """xdist would leave its workers to go on for seconds. They are this process's only children."""
        self.was_interrupted = excinfo.type is KeyboardInterrupt  # `--exitfirst` raises a subclass
        for worker in psutil.Process().children() if self._has_workers and self.was_interrupted else ():
            with suppress(psutil.Error):
                worker.terminate()


def run(
    plan: Plan,
    checks: Sequence[Check],
    jobs: int,
    outcomes: list[Outcome],
    found: Callable[[str, Failure], object],
) -> None:
    """Add to `outcomes` as the checks end, and tell `found` of each failure as it comes."""
    if not checks:
        return
    scratch = tempfile.TemporaryDirectory(prefix="buscheck-")
    spool, jobs = Path(scratch.name, "found"), min(jobs, len(checks))

    def collect() -> None:
        for path in sorted(spool.glob("[!.]*")):
            check, failure = json.loads(path.read_bytes())
            path.unlink()
            found(check, Failure(**failure))

    try:
        with Bar(len(checks), "checks done", collect) as bar:
            listener = _Listener(outcomes, bar, jobs > 1)
            printed = _pytest(scratch.name, plan, checks, jobs, listener)
    finally:
        with signals.held():
            collect()
            scratch.cleanup()
    if listener.was_interrupted:
        raise KeyboardInterrupt
    has_reason = any(each.trouble or any(map(plan.is_fatal, each.every_failure())) for each in outcomes)
    if len(outcomes) < len(checks) and not (plan.fail_fast and has_reason):
        outcomes.append(Outcome("pytest", trouble=f"pytest stopped early:\n{printed[-3000:]}"))


def _pytest(scratch: str, plan: Plan, checks: Sequence[Check], jobs: int, listener: _Listener) -> str:
    Path(scratch, "plan.json").write_text(json.dumps([asdict(plan), [check.name for check in checks]]))
    Path(scratch, "buscheck_run.py").write_text(TEST_MODULE)
    Path(scratch, "pytest.ini").write_text("[pytest]\n")
    words = [f"{scratch}/buscheck_run.py", "-c", f"{scratch}/pytest.ini", "--noconftest", "--capture=no"]
    words += ["--assert=plain", "-p", "no:cacheprovider", "-p", "buscheck.pytest_plugin"]
    words += ["--exitfirst"] if plan.fail_fast else []
    if jobs > 1:
        words += ["-p", "xdist.plugin", f"-n{jobs}", "--maxschedchunk=1", f"--basetemp={scratch}/workers"]
    settings = {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "",
        "PYTEST_PLUGINS": "",
        "HYPOTHESIS_STORAGE_DIRECTORY": f"{scratch}/hypothesis",
    }
    with patch.dict(os.environ, settings), redirect_stdout(io.StringIO()) as printed:
        pytest.main(words, [listener])
    return printed.getvalue()
