"""The validator has less to go on than a run, and must not blame a journal that a run would pass."""

import pytest

from buscheck.aotx.drain import validate
from buscheck.aotx.drain.driver import DrainDriver
from buscheck.aotx.drain.machine import DrainMachine
from buscheck.engine.explorer import Explorer
from buscheck.engine.plan import Plan
from buscheck.engine.profile import Inspection
from buscheck.engine.search import Dealer
from buscheck.engine.trial import Trial
from tests.support import ROOT

TRIALS = 16


class Validating(DrainDriver):
    def finish(self):
        super().finish()
        paths = [self.trial.root, *self.trial.root.glob("bus/*")]
        self.findings = [each for path in paths for each in validate.findings(Inspection(path)) if each.rule]
        # The suite sends records that no device would.
        self.findings = [each for each in self.findings if each.rule.profile == "drain"]


@pytest.mark.parametrize(
    ("target", "levels"), [({}, {"must", "should"}), ({"python": "tests.drain.literal:Literal"}, {"must"})]
)
def test_no_correct_drains_journal_is_blamed(target, levels, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    plan = Plan(target, seed=1)
    with plan.connect() as connection:
        dealer = Dealer(Explorer("journals", DrainDriver, connection, plan), DrainMachine)
        for _ in range(TRIALS):
            undamaged = [step for step in dealer.play(100).steps if step["op"] != "append"]
            findings = Trial(connection, Validating).play(undamaged).driver.findings
            assert [each for each in findings if each.rule.level in levels] == []
