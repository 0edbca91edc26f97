"""The `queue` profile's checks."""

from buscheck.agentbus.queue import validate, vectors
from buscheck.agentbus.queue.model import QueueModel
from buscheck.agentbus.queue.scenarios import SCENARIOS
from buscheck.agentbus.queue.stepped.checks import CHECKS as STEPPED
from buscheck.engine.explorer import Explorer
from buscheck.engine.profile import Check, Profile, rules_in, scripted
from busspec.agentbus import queue

RULES = rules_in(queue)
SEARCHES = 2


def _search(explorer: Explorer) -> None:
    from buscheck.agentbus.queue.moves import MOVES

    explorer.search(MOVES, trials=explorer.budget(6, 100, 1500), length=40)


FIXED = [
    *(
        scripted(f"queue.model.{name}", QueueModel, rules, *trials)
        for name, (rules, trials) in SCENARIOS.items()
    ),
    *vectors.checks({rule.id: rule for rule in RULES}),
]
SEQUENTIAL_RULES = list(dict.fromkeys(rule for check in FIXED for rule in check.rules))

PROFILE = Profile(
    "queue",
    RULES,
    [
        *FIXED,
        *STEPPED,
        *(
            Check(f"queue.model.search-{n + 1}", QueueModel, SEQUENTIAL_RULES, _search)
            for n in range(SEARCHES)
        ),
    ],
    validate.VALIDATOR,
)
