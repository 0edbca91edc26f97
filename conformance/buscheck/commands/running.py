"""One `buscheck run`: greet the target, run the checks, and shrink what failed. It can be reported on at any point."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from buscheck.commands import through_pytest
from buscheck.engine import catalog, stored, verdict
from buscheck.engine.explorer import BUDGETS
from buscheck.engine.outcome import MOST_KEPT, Failure, Outcome
from buscheck.engine.plan import Plan
from buscheck.engine.verdict import Report
from buscheck.errors import NoVerdict, UsageError
from buscheck.reports import terminal
from buscheck.reports.progress import Bar
from buscheck.targets.connection import Connection, Hello
from busspec.text import one_line


class Run:
    def __init__(
        self, plan: Plan, connection: Connection, jobs: int, failures: str, label: str | None
    ) -> None:
        self.summed = Outcome("all")
        self.is_whole = False
        """Whether the checks have come to their end."""
        self._plan, self._connection, self._jobs, self._label = plan, connection, jobs, label
        self._folder = stored.Folder(failures, plan.seed)
        self._hello: Hello | None = None
        self._outcomes: list[Outcome] = []
        self._found: list[tuple[str, Failure]] = []
        self._announced: set[str] = set()
        self._settled: set[str] = set()
        self._began = time.monotonic()

    def check(self) -> None:
        plan, connection = self._plan, self._connection
        try:
            hello = self._hello = connection.hello
        except NoVerdict as trouble:
            self.summed.trouble = str(trouble)
            return
        connection.close()  # a board has room for only one conversation
        checks = [check for check in plan.checks() if plan.profiles or check.profile in hello.profiles]
        name = one_line(f"{hello.name} {hello.version}", 100)
        terminal.console().print(f"Checking {name} at the {plan.budget} budget, with --seed {plan.seed}")
        traffic = sum(
            catalog.profiles()[each].traffic[BUDGETS.index(plan.budget)]
            for each in {c.profile for c in checks}
        )
        if forecast := connection.target.forecast(traffic):
            terminal.console().print(forecast)
        try:
            through_pytest.run(plan, checks, self._jobs, self._outcomes, self._on_failure)
            self.is_whole = True
        finally:
            self.summed = verdict.total(self._outcomes)
            finished = {each.check for each in self._outcomes}
            for check, failure in self._found:
                if check not in finished:
                    self.summed.add_failure(failure)

    def _on_failure(self, check: str, failure: Failure) -> None:
        self._found.append((check, failure))
        if not self._plan.expects(failure):
            saved = ""
            with suppress(UsageError):  # that is said once, at the end
                saved = f", saved as {self._folder.save_draft(failure)}"
            if failure.rule not in self._announced:
                self._announced.add(failure.rule)
                terminal.console(stderr=True).print(
                    one_line(f"found a failure of {failure.rule}{saved}", 400)
                )

    def shrink(self, *, every_cause: bool) -> None:
        """With `every_cause`, also for rules that are listed whole, and with no limit on how many a rule has."""
        plan = verdict.still_known(self._plan, self._outcomes)
        plan, most = (Plan(known=plan.known), MOST_KEPT) if every_cause else (plan, verdict.MOST_CAUSES)
        self._connection.has_worked = bool(self.summed.counts)
        with Bar(len(self.summed.failures), "failures shrunk") as bar:
            for rule in sorted(self.summed.failures, key=lambda rule: (not plan.is_binding(rule), rule)):
                bar.starting(rule)
                verdict.shrink_failure(self.summed, rule, self._connection, plan, most)
                self._settled.add(rule)
                bar.finished()

    def give_up_shrinking(self) -> None:
        for rule in set(self.summed.failures) - self._settled:
            failures = self.summed.causes(rule)
            # Until they are shrunk, there is no telling whether the others have causes of their own.
            first = [replace(each, stopped_early=True) for each in failures if not self._plan.expects(each)][
                :1
            ]
            if first and self._connection.may_be_noisy:
                self.summed.trouble = (
                    f"{rule} failed, and there was no time to repeat it. {verdict.MAYBE_NOISE}"
                )
            self.summed.set_causes(
                rule, [*first * (not self._connection.may_be_noisy), *filter(self._plan.expects, failures)]
            )
            self.is_whole = False

    def report(self, cut_short: str | None) -> Report:
        report = verdict.make_report(
            self._plan, self._hello, self._outcomes, self.summed, cut_short=cut_short
        )
        about = {"seconds": round(time.monotonic() - self._began, 3)}
        return report | about | ({} if self._label is None else {"label": self._label})

    def save_failures(self) -> terminal.Paths:
        plan = verdict.still_known(self._plan, self._outcomes)
        self._folder.drop_drafts()
        try:
            new = (each for each in self.summed.every_failure() if not plan.expects(each))
            return {terminal.key_of(each.as_json()): self._folder.save(each) for each in new}
        except UsageError as error:  # the verdict matters more than its files
            terminal.console(stderr=True).print(terminal.problem_text(f"no replay files: {error}"))
            return {}

    def baseline(self) -> tuple[list[str], list[dict[str, Any]]]:
        """What is known now. An entry that this run did not judge stays as it was."""
        plan = verdict.still_known(self._plan, self._outcomes)
        judged = {rule for rule in self.summed.counts if plan.wants_rule(rule)} | set(self.summed.failures)
        new = [each.as_json() for each in self.summed.every_failure() if not plan.knows(each)]
        return [rule for rule in plan.expected if rule not in judged], [*plan.known, *new]
