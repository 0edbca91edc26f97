"""The pytest plugin. Tests made by `buscheck.suite` send it their outcomes, and it gives the verdict.

pytest loads it in every project that has busspec installed, so it imports the rest only when there is work.
"""

import secrets
from collections.abc import Generator
from typing import Any

import pytest

OUTCOME = "buscheck"
SEED = pytest.StashKey[int]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--buscheck-seed", type=int, help="the seed for buscheck suites that do not set one")


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        config.stash[SEED] = config.workerinput["buscheck_seed"]
        return
    seed = config.getoption("--buscheck-seed")
    config.stash[SEED] = secrets.randbelow(1_000_000) if seed is None else seed
    config.pluginmanager.register(Verdicts(), "buscheck-verdicts")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["buscheck_seed"] = node.config.stash[SEED]


def sent_with(report: pytest.TestReport) -> Any:
    """What a check's test attached to its report, or None."""
    return dict(report.user_properties).get(OUTCOME) if report.when == "call" else None


class Verdicts:
    """Some faults belong to no single test: a rule that none exercised, or a known failure that passes."""

    def __init__(self) -> None:
        self._sent: dict[str, list[Any]] = {}
        self._red: set[str] = set()
        self._summaries: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if sent := sent_with(report):
            self._sent.setdefault(test := report.nodeid.partition("[")[0], []).append(sent)
            self._red |= {test} if report.failed else set()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            for test, sent in self._sent.items():
                from buscheck.pytest_results import summarise

                conforms, summary = summarise(sent)
                self._summaries.append(f"{test}\n{summary}")
                if not conforms and test not in self._red:
                    _fail_one_more(session.config, f"{test}[verdict]", summary)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for summary in self._summaries:
            terminalreporter.write_sep("-", "buscheck")
            terminalreporter.write_line(summary)


def _fail_one_more(config: pytest.Config, test: str, why: str) -> None:
    """As a test of its own, so that the exit status and every report, JUnit's among them, have it."""
    path, _, name = test.partition("::")
    location = (path, None, name)
    config.hook.pytest_runtest_logstart(nodeid=test, location=location)
    for report in (
        pytest.TestReport(test, location, {}, "failed", why, "call"),
        pytest.TestReport(test, location, {}, "passed", None, "teardown"),
    ):
        config.hook.pytest_runtest_logreport(report=report)
    config.hook.pytest_runtest_logfinish(nodeid=test, location=location)
