"""The validator has less to go on than the model, and must not blame a journal that the model would pass."""

from itertools import islice

import pytest

from buscheck.aotx.drain import validator
from buscheck.aotx.drain.model import DrainModel
from buscheck.aotx.drain.moves import MOVES
from buscheck.engine import generate
from buscheck.engine.plan import Plan
from buscheck.engine.profile import Inspection
from buscheck.engine.trial import Trial
from tests.support import ROOT

TRIALS = 16


class Validating(DrainModel):
    def finish(self):
        super().finish()
        paths = [self.trial.root, *self.trial.root.glob("bus/*")]
        self.findings = [each for path in paths for each in validator.findings(Inspection(path)) if each.rule]


@pytest.mark.parametrize(
    ("target", "levels"), [({}, {"must", "should"}), ({"python": "tests.drain.literal:Literal"}, {"must"})]
)
def test_no_correct_drains_journal_is_blamed(target, levels, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with Plan(target).connect() as connection:
        for steps in islice(generate.trials(MOVES, 40, "journals"), TRIALS):
            undamaged = [step for step in steps if step["op"] != "append"]
            findings = Trial(connection, Validating).play(undamaged).driver.findings
            assert [each for each in findings if each.rule.level in levels] == []
