"""Running a machine in a user's own tests: it raises on a broken rule, and Hypothesis does the shrinking."""

import atexit
from contextlib import closing, suppress
from typing import Any, ClassVar

from hypothesis import HealthCheck, Phase, reject, settings

from buscheck.engine import catalog, consequences, typed_steps
from buscheck.engine.machine import Machine
from buscheck.engine.plan import Plan
from buscheck.engine.profile import machine_of
from buscheck.engine.stored import Folder
from buscheck.engine.trial import Trial
from buscheck.errors import NoVerdict, UsageError
from buscheck.reports import terminal
from buscheck.targets.connection import Connection


class Checked(Machine[Any]):
    plan: ClassVar[Plan]
    connection: ClassVar[Connection]
    """Kept from one example to the next."""
    exercised: ClassVar[set[str]]
    folder: ClassVar[Folder]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Not every version of Hypothesis lets one `TestCase` inherit from another.
        parent: Any = next(each for each in cls.__bases__ if issubclass(each, Checked))
        cls.TestCase.settings = parent.TestCase.settings
        cls.TestCase.tearDown = lambda _: cls._end_test()  # type: ignore[method-assign,assignment]

    def __init__(self) -> None:
        super().__init__()
        profile = self.plan.profiles[0]
        if profile not in self.connection.hello.profiles:
            raise NoVerdict(f"the target does not declare the profile {profile}")
        if obstacle := self.driver.obstacle():
            raise NoVerdict(obstacle)
        self.trial = Trial(self.connection, self.driver)
        try:
            self.trial.start()
            self._raise_unless_sound()
        except BaseException:
            self.trial.close()
            raise

    def perform(self, step: str | typed_steps.Record, /, **fields: object) -> None:
        __tracebackhide__ = True
        try:
            super().perform(step, **fields)
            self._raise_unless_sound()
        except BaseException:
            self.trial.over = True
            raise

    def teardown(self) -> None:
        __tracebackhide__ = True
        with closing(self.trial):
            if not self.trial.over:
                self.trial.finish()
                self._raise_if_broken()

    def _raise_unless_sound(self) -> None:
        __tracebackhide__ = True
        self._raise_if_broken()
        if self.trial.over:
            reject()  # the state is no longer known, as after a known failure or an unsupported verb

    def _raise_if_broken(self) -> None:
        __tracebackhide__ = True
        self.exercised.update(self.trial.outcome.counts)
        for rule, failure in self.trial.outcome.failures.items():
            if not self.plan.fails_the_run(rule) or self.plan.knows(failure):
                continue
            saved = None
            self.folder.drop_drafts()  # Hypothesis plays the shortest example last
            with suppress(UsageError):  # the failure matters more than its file
                saved = self.folder.save_draft(failure)
            told = terminal.failure_text(consequences.as_json(failure), saved, self.plan.target)
            raise AssertionError(told) from self.trial.connection.last_error

    @classmethod
    def _end_test(cls) -> None:
        cls.connection.close()
        if cls.connection.has_worked and not cls.exercised:
            raise NoVerdict("no rule was put to the test: the target supports none of the profile's verbs")


def public_machine(plan: Plan) -> type[Checked]:
    machine = machine_of(catalog.drivers()[plan.profiles[0]])
    connection = plan.connect()
    atexit.register(connection.close)  # `run_state_machine_as_test` has no `tearDown`
    fields = {
        "plan": plan,
        "connection": connection,
        "exercised": set(),
        "folder": Folder(),
        "__doc__": machine.__doc__,
    }
    checked: type[Checked] = type(machine.__name__, (Checked, machine), fields)
    checked.TestCase.settings = settings(
        max_examples=machine.examples,
        stateful_step_count=machine.length,
        deadline=None,
        # Explaining a failure, or finding a second, would cost a slow target thousands of requests more.
        phases=[phase for phase in settings().phases if phase is not Phase.explain],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    return checked
