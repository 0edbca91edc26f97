"""A *completion* is an `IMPLEMENTATION_DONE` message. It is the only message that moves a Task.

`status` has to look for one, in every stage and without claiming it. Any other request may look too, and so may a
watcher of the implementation's own. If several completions count, any of them will do.

The documents do not say how a completion names its Task. One that gives the id and the round in both its key
and its body, and a full hash as its related commit, counts everywhere. The verbs speak only of messages that
leave no doubt about what they mean, as `state.Report`s.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from busspec.agentbus import instants
from busspec.agentbus.queue import layout
from busspec.agentbus.records import Record
from busspec.agentbus.redaction import redact
from busspec.agentbus.sources import overview, session_runtime
from busspec.agentbus.task import record, workflow
from busspec.agentbus.task.letters import Letter
from busspec.agentbus.task.state import Process, Report, State
from busspec.harness import Reply
from busspec.model import Clause, Clauses, Holds, Reads
from busspec.rules import Rule, implied, must, should

TYPE = "IMPLEMENTATION_DONE"
MAX_DETAILS = 8192

# Which messages count.

OWN_TASK = must(
    "task.completion.own-task",
    "A completion of one Task never completes another.",
    implied(
        overview("Architecture"),
        "the reviewer is to judge the commit and the evidence of this Task's specification",
    ),
)
ONLY_TYPE = must(
    "task.completion.type",
    "No message but an `IMPLEMENTATION_DONE` completes a Task.",
    overview("Architecture"),
)
SENDER = must(
    "task.completion.sender", "Only the implementer's message completes a Task.", overview("Architecture")
)
NOT_ENDED = must(
    "task.completion.ended",
    "A completion does not move a Task that is STOPPED or in ERROR.",
    session_runtime("Task and review semantics"),
)
OWN_ROUND = should(
    "task.completion.round", "A completion of an earlier round does not complete a Task's present round."
)
NOT_EARLY = should("task.completion.early", "A completion that was sent before the dispatch does not count.")
COMMIT = should(
    "task.completion.commit",
    "A completion counts only with a commit that exists.",
    "the documents leave it to the reviewer to check the commit",
    follows=("task.completion.counts",),
)


def objection(state: State, task: Record, report: Report) -> Rule | None:
    """The rule that taking this message would break; of several, the first."""
    is_awaited = workflow.allows(task["status"], "complete")
    broken = [
        (OWN_TASK, report.task != task["id"]),
        (ONLY_TYPE, report.type != TYPE),
        (SENDER, report.sender != task["implementer"]),
        (NOT_ENDED, task["status"] in workflow.ENDED),
        (OWN_ROUND, report.round != task["round"]),
        (NOT_EARLY, not is_awaited or report not in state.reports_since_dispatch(task["id"])),
        (COMMIT, report.commit is None),
    ]
    return next((rule for rule, applies in broken if applies), None)


def _gravity(rule: Rule | None) -> int:
    """0 for a completion that counts, 1 for a faulty one of the Task's own implementer, 2 for any other message."""
    return 0 if rule is None else 1 if rule.level == "should" else 2


def has_faulty(state: State, task: Record) -> bool:
    """An implementation may find fault with a commit that it has been given before."""
    judged = ((each, objection(state, task, each)) for each in state.reports)
    return any(_gravity(rule) == 1 or (rule is None and each.repeats) for each, rule in judged)


def may_fail(state: State, task: Record, clauses: Callable[[bool], Iterable[Clause]]) -> Reads:
    """`clauses` is told whether the implementation may put this Task in ERROR unasked.

    It may while the Task is running, if it has a faulty completion or if no agent has it by the request's end.
    """

    def told(processes: Mapping[int, Process]) -> Iterable[Clause]:
        attended = state._replace(processes=processes).agent_runs(task["id"])
        return clauses(task["status"] in workflow.RUNNING and (not attended or has_faulty(state, task)))

    return Reads(("processes",), told)


# Taking one.

COUNTS = must(
    "task.completion.counts",
    "The implementer's completion makes its waiting Task REVIEWING, with the commit and the evidence.",
    session_runtime("Task and review semantics"),
    follows=("task.completion.own-task",),
)
ANY_STAGE = should(
    "task.completion.any-stage", "A completion still counts after the planner has claimed or completed it."
)
SAME_COMMIT = should(
    "task.completion.same-commit",
    "A completion counts even if it gives the commit of an earlier round.",
    "the documents do not say whether each round needs a new commit",
    follows=("task.completion.counts",),
)
REDACTED = should(
    "task.completion.redacted",
    "The evidence that a Task keeps is redacted.",
    "the documents promise to redact output and errors, and leave a message's secrets to its sender",
)


def evidence(letter: Letter, commit: str | None) -> Record:
    """Redaction comes before the cut, which could part a secret from its label."""
    return {
        "type": TYPE,
        "id": letter.id,
        "path": letter.path,
        "relatedCommit": commit,
        "details": redact(letter.body.strip())[-MAX_DETAILS:],
        "createdAt": instants.iso(letter.created_at),
    }


def has_taken(state: State, task: Record, after: Record) -> bool:
    """Whether a Task has moved as only a completion moves it. A review may have decided at once."""
    was, now = task["status"], after["status"]
    decided = was in workflow.RUNNING and now in ("APPROVED", "CHANGES_REQUESTED")
    return bool(state.reports) and (now == "REVIEWING" != was or decided)


def taking(state: State, task: Record, after: Record) -> Clauses:
    """`task` has taken a completion and become `after`. Where the record does not say which, it took the best."""
    old, new = json.dumps(task), json.dumps(after)
    traced = [
        report
        for report in state.reports
        if any(mark and new.count(mark) > old.count(mark) for mark in (report.id, report.commit))
    ]
    # One that repeats a commit may leave no trace of its own, or the same as the first to give that commit.
    traced = [each for each in state.reports if each.repeats and not objection(state, task, each)] + traced
    taken = min(reversed(traced or state.reports), key=lambda each: _gravity(objection(state, task, each)))
    if rule := objection(state, task, taken):
        moved = f"it became {after['status']}" + (f", by {taken}" if traced else "")
        yield Holds(rule, False, f"{task['id']} stays {task['status']}", moved)
        return
    commit = after.get("implementationCommit") or "none"  # it may be cut short
    is_new = taken.repeats or (traced and after["evidence"] != task["evidence"])
    yield Holds(
        _asks_for(taken),
        is_new and str(taken.commit).startswith(commit) and after["evidence"],
        f"the commit {taken.commit}, and evidence of it",
        f"the commit {commit}, and {len(after['evidence'])} entries of evidence, after {len(task['evidence'])}",
    )
    if taken.secret:
        yield Holds(
            REDACTED, taken.secret not in new, "no password in the record", f"it holds {taken.secret}"
        )


def _asks_for(report: Report) -> Rule:
    if report.repeats:
        return SAME_COMMIT
    return COUNTS if report.stage == layout.NEW else ANY_STAGE


# Looking for one.

VISIBLE = should(
    "task.completion.visible",
    "`status` lists each completion that it ignores, with the reason.",
    follows=("task.completion.counts",),
)


class Status(NamedTuple):
    """Ask for a Task's status, which takes its completion if that has come."""

    task: str


def status(state: State, ask: Status, reply: Reply) -> Clauses:
    task = state.tasks[ask.task]
    yield Holds(record.DAMAGED if state.damaged else record.READ, reply.ok, "its status")
    if reply.ok:
        yield may_fail(
            state, task, lambda may: [Reads(("tasks", ask.task), partial(_leaving, state, task, reply, may))]
        )


def _leaving(state: State, task: Record, reply: Reply, may_fail: bool, after: Record) -> Clauses:
    """What may be left untaken. A completion that was taken is judged by `taking`, as after any request."""
    if has_taken(state, task, after):
        return
    objections = [(report, objection(state, task, report)) for report in state.reports]
    for report, rule in objections:
        if rule and (task["status"] in workflow.RUNNING or rule is NOT_ENDED):
            yield Holds(rule, after["status"] != "REVIEWING", f"{report} is not taken")
    # An implementation may look no further than the implementer's newest completion.
    own = [(report, rule) for report, rule in objections if _gravity(rule) < 2]
    failed = may_fail and after["status"] == "ERROR" and state.past(task["id"]).process is not None
    if own and own[-1][1] is None and not failed:
        newest = own[-1][0]
        yield Holds(_asks_for(newest), False, f"REVIEWING, by {newest}", "the completion was not taken")
    if after["status"] in workflow.RUNNING and "explains" in state.capabilities:
        for report in state.reports:
            if objection(state, after, report) not in (None, OWN_TASK, ONLY_TYPE):
                shown = _is_listed(reply, report.id) or _was_taken(after, report)
                yield Holds(VISIBLE, shown, f"{report} among the ignored", "it is not listed")


def _is_listed(reply: Reply, message_id: str) -> bool:
    return any(each["id"] == message_id for each in reply.get("ignoredCompletions", []))


def _was_taken(task: Record, report: Report) -> bool:
    """One that an earlier round took was not ignored."""
    commits = [str(entry.get("relatedCommit")) for entry in task["evidence"]]
    return report.id in json.dumps(task) or report.commit in commits


def status_after_unnamed(message_id: str, reply: Reply) -> Clauses:
    """A completion that names no Task may do anything to a running one, but is not ignored in silence."""
    if reply.ok and reply["task"]["status"] in workflow.RUNNING:
        yield Holds(VISIBLE, _is_listed(reply, message_id), "it among the ignored", "it is not listed")
