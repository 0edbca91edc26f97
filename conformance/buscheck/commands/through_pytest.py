"""Handing the checks of `buscheck run` to pytest, apart from any pytest settings of the user's."""

import io
import json
import os
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import pytest

from buscheck import pytest_plugin, pytest_results
from buscheck.engine.outcome import Outcome
from buscheck.engine.plan import Plan
from buscheck.engine.profile import Check
from buscheck.reports.progress import Bar

TEST_MODULE = """\
import json
from pathlib import Path

from buscheck import signals
from buscheck.engine import catalog
from buscheck.engine.plan import Plan
from buscheck.pytest_suite import as_test

signals.unwind_when_stopped()  # each worker is a process of its own
plan, names = json.loads(Path(__file__).with_name("plan.json").read_bytes())
test = as_test(Plan(**plan), [catalog.checks()[name] for name in names], explain=False)
"""


class _Listener:
    def __init__(self, plan: Plan, bar: Bar) -> None:
        self.outcomes: list[Outcome] = []
        self._plan = plan
        self._bar = bar

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._bar.starting(nodeid.partition("[")[2].removesuffix("]"))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if sent := pytest_plugin.sent_with(report):
            self.outcomes.append(pytest_results.unpack(sent))
            self._bar.finished(set(self.outcomes[-1].failures) - set(self._plan.expected))


def run(plan: Plan, checks: Sequence[Check], jobs: int) -> list[Outcome]:
    with tempfile.TemporaryDirectory(prefix="buscheck-") as scratch, Bar(len(checks)) as bar:
        Path(scratch, "plan.json").write_text(json.dumps([asdict(plan), [check.name for check in checks]]))
        Path(scratch, "buscheck_run.py").write_text(TEST_MODULE)
        Path(scratch, "pytest.ini").write_text("[pytest]\n")
        words = [f"{scratch}/buscheck_run.py", "-c", f"{scratch}/pytest.ini", "--noconftest", "--capture=no"]
        words += ["--assert=plain", "-p", "no:cacheprovider", "-p", "buscheck.pytest_plugin"]
        words += ["--exitfirst"] if plan.fail_fast else []
        if min(jobs, len(checks)) > 1:
            words += ["-p", "xdist.plugin", f"-n{min(jobs, len(checks))}", "--maxschedchunk=1"]
            words += [f"--basetemp={scratch}/workers"]
        settings = {
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_ADDOPTS": "",
            "PYTEST_PLUGINS": "",
            "HYPOTHESIS_STORAGE_DIRECTORY": f"{scratch}/hypothesis",
        }
        listener = _Listener(plan, bar)
        with patch.dict(os.environ, settings), redirect_stdout(io.StringIO()) as printed:
            status = pytest.main(words, [listener])
    if len(listener.outcomes) == len(checks) or (
        plan.fail_fast and _stopped_for_a_reason(plan, listener.outcomes)
    ):
        return listener.outcomes
    if status == pytest.ExitCode.INTERRUPTED and "KeyboardInterrupt" in printed.getvalue():
        raise KeyboardInterrupt
    return [
        *listener.outcomes,
        Outcome("pytest", trouble=f"pytest stopped early:\n{printed.getvalue()[-3000:]}"),
    ]


def _stopped_for_a_reason(plan: Plan, outcomes: Sequence[Outcome]) -> bool:
    return any(outcome.trouble or any(map(plan.fails_the_run, outcome.failures)) for outcome in outcomes)
