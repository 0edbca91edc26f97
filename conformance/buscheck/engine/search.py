"""Running a machine for `buscheck run`: it records each failure and goes on, and `shrink` does the shrinking.

A slow target leaves room for few steps, so the search spends them evenly. It deals the machine's moves like a deck
of cards, with as many of each as its share, and deals again once none that is left applies.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import closing
from inspect import getmembers
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, assume, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, run_state_machine_as_test

from buscheck.engine.explorer import Explorer, Stop
from buscheck.engine.machine import Machine, Move
from buscheck.engine.trial import Trial

# One trial to a run, so Hypothesis never compares two and an erratic target cannot upset it.
ONE_TRIAL = settings(
    parent=settings.get_profile("default"),
    max_examples=1,
    phases=[Phase.generate],
    database=None,
    deadline=None,
    derandomize=False,
    verbosity=Verbosity.quiet,
    suppress_health_check=list(HealthCheck),
)


def search(explorer: Explorer, machine: type[Machine[Any]], steps: int) -> None:
    """Play trials until they have done this many steps."""
    dealer = Dealer(explorer, machine)
    while steps > 0:
        trial = dealer.play(steps)
        # A target that derails every trial at once must not buy itself many more of them.
        steps -= max(len(trial.steps), machine.length // 4, 1)


class _Ended(BaseException):
    """Ends a trial. Hypothesis would take an `Exception` for a failure, and play the trial again."""


class Dealer:
    """Plays one trial of a machine after another, and remembers what they have drawn."""

    def __init__(self, explorer: Explorer, machine: type[Machine[Any]]) -> None:
        self._explorer = explorer
        moves = {name: vars(each)["move"] for name, each in getmembers(machine) if hasattr(each, "move")}
        self._deck: list[Move] = [each for each in moves.values() for _ in range(each.share)]
        self._left = set(range(len(self._deck)))
        self._playable: set[int] | None = None
        self._trial = explorer.new_trial()
        self._steps = 0
        self._tried: Counter[str] = Counter()
        cards = {f"card_{index}": self._card(index) for index in self._left}
        self._machine = type(machine.__name__, (self._host(machine),), dict.fromkeys(moves) | cards)
        self._settings = settings(ONE_TRIAL, stateful_step_count=machine.length + 1)

    def play(self, steps: int) -> Trial:
        """One trial, which takes no further move once it has this many steps."""
        explorer = self._explorer
        trial = self._trial = explorer.new_trial()
        self._steps, self._playable, trial.situations.tried = steps, None, self._tried
        try:
            with closing(trial):
                trial.start()
                if not trial.over:
                    self._run()
                trial.finish()
        finally:
            explorer.outcome.absorb(trial.outcome)
        if explorer.stops_at(trial):
            raise Stop
        return trial

    def _run(self) -> None:
        try:
            seeded = seed(self._explorer.random.getrandbits(64))(self._machine)
            run_state_machine_as_test(seeded, settings=self._settings)
        except _Ended as ended:
            if ended.__cause__:
                raise ended.__cause__ from None

    def _host(self, machine: type[Machine[Any]]) -> type:
        dealer = self

        class Hosted(machine):  # type: ignore[valid-type,misc]
            drawn: Counter[Hashable] = Counter()  # noqa: RUF012 - shared by this search's trials

            def __init__(self) -> None:
                self.trial = dealer._trial
                super().__init__()

            # Hypothesis begins with the plainest example, which is one move over and over. Its name puts this
            # rule first there, and it turns that example down before a step is taken.
            @initialize(draw=st.sampled_from(range(99)))
            def _admit(self, draw: int) -> None:
                assume(draw or self.trial.steps)

            def perform(self, *step: object, **fields: object) -> None:
                super().perform(*step, **fields)
                if self.trial.over:
                    raise _Ended

        return Hosted

    def _card(self, index: int) -> Callable[..., None]:
        card = self._deck[index]

        def is_playable(machine: Machine[Any]) -> bool:
            if self._playable is None:
                fitting = {index for index, each in enumerate(self._deck) if each.applies(machine)}
                self._left = self._left if self._left & fitting else set(range(len(self._deck)))
                self._playable = self._left & fitting
            return index in self._playable

        # Hypothesis leaves a random set of rules out of each example, by name. With one name it leaves out none.
        def play_card(machine: Machine[Any], **values: object) -> None:
            self._left.remove(index)
            self._playable = None
            try:
                card.act(machine, **values)
            except Exception as error:
                raise _Ended from error
            if len(machine.trial.steps) >= self._steps or self._explorer.stops_at(machine.trial):
                raise _Ended

        return card.as_rule(play_card, is_playable)
