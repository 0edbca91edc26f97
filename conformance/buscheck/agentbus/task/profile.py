"""The `task` profile: its rules, and the checks that are aimed at each."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from buscheck.agentbus.task import scenarios, stepped
from buscheck.agentbus.task.model import TaskModel
from buscheck.agentbus.task.validation import VALIDATOR
from buscheck.engine.outcome import Step
from buscheck.engine.profile import Check, Profile, rules_in, scripted
from busspec.agentbus import task
from busspec.agentbus.task import completion, dispatch, record, recovery, release, review, workflow
from busspec.rules import Rule

if TYPE_CHECKING:
    from buscheck.engine.explorer import Explorer

RULES = [rule for rule in rules_in(task) if rule not in stepped.RULES]
SEARCHES = 4


def _fixed(name: str, trials: Iterable[list[Step]], *rules: Rule) -> Check:
    return scripted(f"task.{name}", TaskModel, rules, *trials)


def _search(explorer: "Explorer") -> None:
    from buscheck.agentbus.task import moves

    trials, length = explorer.budget((1, 20), (8, 30), (80, 45))
    starts = explorer.generate(moves.STARTS, trials, 1)
    for start, steps in zip(starts, explorer.generate(moves.MOVES, trials, length), strict=True):
        explorer.play(start + steps)


CHECKS = [
    _fixed("vectors.record", scenarios.record_vectors(), record.READ, record.DAMAGED),
    _fixed(
        "vectors.completion",
        scenarios.completion_vectors(),
        *(completion.COUNTS, completion.OWN_TASK, completion.SENDER, completion.ONLY_TYPE),
        *(completion.OWN_ROUND, completion.NOT_EARLY, completion.COMMIT, completion.VISIBLE),
    ),
    _fixed(
        "model.records",
        scenarios.RECORDS,
        *(task.ANSWERS, record.VALID_ID, record.UNIQUE, record.UNKNOWN, record.FROM_WORKFLOW, record.CREATED),
        *(record.SHAPE, record.ANSWERED, record.SURVIVES, record.EXTRA_KEYS, record.DAMAGED),
        *(workflow.STEADY, workflow.STOPS, workflow.REOPENS),
    ),
    _fixed("model.error", scenarios.MARKED_FAILED, workflow.MARKS_FAILED),
    _fixed("model.roles", scenarios.ROLES, record.NAMED, record.REGISTERED, review.ANNOUNCED),
    _fixed(
        "model.two-rounds",
        scenarios.TWO_ROUNDS,
        *(dispatch.SENDS, dispatch.SESSION, dispatch.PROMPTED, dispatch.REUSES, dispatch.FEEDBACK),
        *(workflow.ROUNDS, review.HISTORY, release.NO_ACTION),
    ),
    _fixed(
        "model.dispatch",
        scenarios.DISPATCH,
        *(dispatch.NEEDS_SPEC, dispatch.NEEDS_RESUME, dispatch.ONCE, dispatch.EXECUTABLE, dispatch.WAITS),
        *(workflow.LEAVES_SESSION, workflow.KEEPS_REASON, workflow.STARTS_NOTHING),
    ),
    _fixed(
        "model.failures",
        scenarios.FAILURES,
        *(dispatch.FAILURE, dispatch.EXIT_CODE, dispatch.NO_RETRY, dispatch.REPLACES, dispatch.LOST_RECORD),
    ),
    _fixed(
        "model.completions",
        scenarios.COMPLETIONS,
        *(completion.ANY_STAGE, completion.NOT_ENDED, completion.NOT_EARLY, completion.REDACTED),
        completion.OWN_TASK,
    ),
    _fixed(
        "model.reviews",
        scenarios.REVIEWS,
        *(rule for rule in rules_in(review) if rule in RULES and rule != review.HISTORY),
        workflow.FINAL,
    ),
    _fixed("model.gate", scenarios.GATE, *rules_in(release)),
    _fixed("model.recovery", scenarios.RECOVERY, *rules_in(recovery)),
    _fixed(
        "vectors.transitions",
        scenarios.transition_vectors(),
        *(workflow.FINAL, workflow.STOPS, workflow.REOPENS, workflow.STARTS_NOTHING),
        *(dispatch.SENDS, dispatch.NEEDS_RESUME, dispatch.ONCE),
        *(review.APPROVES, review.RETURNS, review.NEEDS_COMPLETION),
    ),
    *(Check(f"task.model.search-{number + 1}", TaskModel, RULES, _search) for number in range(SEARCHES)),
]

PROFILE = Profile("task", rules_in(task), [*CHECKS, *stepped.CHECKS], VALIDATOR)
