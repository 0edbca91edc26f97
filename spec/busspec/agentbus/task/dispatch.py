"""`dispatch` hands a Task to its implementer. One way to do it, holding the Task's lock:

1. Check the status and the specification. A specification that is given now replaces the Task's own.
2. Check the roles and the executable. From here on, a failure may put the Task in ERROR.
3. Set the implementer's state, and publish the record as IMPLEMENTING.
4. Send the order: an `IMPLEMENT` whose wording is free. Agents in the field look for the lines of `letters`.
5. Reuse or open a Session, and give it the order's body, as an argument or as input but not both. Give the
   Host the order's dedupe key with it, as `once`: see `session.protocol`.
6. Publish the record as WAITING_IMPLEMENTER.

Then, without the lock, wait until the agent has read the order, and put the Task in ERROR if it is lost. Wait a
short while more for a completion or for the Session to end. How long is the implementation's choice, so an agent's
failure may be reported by the dispatch or only later. An agent that exits with 0 may have left the work to another
process, so the Task may go on waiting.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from busspec.agentbus.records import Record
from busspec.agentbus.sources import overview, session_runtime
from busspec.agentbus.task import completion, record, workflow
from busspec.agentbus.task.state import (
    Message,
    Process,
    State,
    holding,
    opens_no_session,
    reads,
    sends,
    status_of,
)
from busspec.agentbus.task.workflow import TRANSITIONS
from busspec.harness import Reply
from busspec.model import ANY, Becomes, Clauses, Holds, Like, Reads
from busspec.rules import Rule, implied, must, should

ORDER = "IMPLEMENT"


class Dispatch(NamedTuple):
    task: str
    spec: str = ""


class Handover(NamedTuple):
    """What the agents' side saw of one dispatch."""

    process: int | None = None
    """The pid of the first process that was given the specification."""
    times: int = 0
    """How often any process was given it."""
    works: bool = False
    """Whether that process went on working, and sent no completion."""
    exit_code: int | None = None
    """Its code, if it exited at once."""


def specification(state: State, ask: Dispatch) -> str:
    return ask.spec or state.tasks.get(ask.task, {}).get("spec", "")


def dispatch(state: State, ask: Dispatch, reply: Reply, handover: Handover) -> Clauses:
    if rule := obstacle(state, ask):
        yield from _refusal(rule, state, ask, reply)
        if rule is NEEDS_RESUME:
            yield Holds(rule, not handover.times, "no agent is given the specification", "one is")
    elif reply.ok or handover.process:
        task = ("tasks", ask.task)
        yield Reads(task, partial(_order, state, ask))
        yield reads(partial(_delivery, state, ask, handover), task, ("processes",))
        yield Reads(task, partial(_wait, state, ask, reply, handover))
        if reply.ok:
            yield reads(partial(_session, state, ask, handover), task, ("sessions",))
    # An implementation may give an agent one Task at a time, and need not fill in arguments.
    elif not state.takes_arguments and not any(
        each["status"] in workflow.RUNNING for each in state.tasks.values()
    ):
        yield Holds(_renewal(state, ask) or SENDS, reply.ok, "the Task is handed to its implementer")


# Steps 1 and 2.

NEEDS_RESUME = must(
    "task.dispatch.needs-resume",
    "A Task that is STOPPED or in ERROR is not dispatched until it has been resumed.",
    session_runtime("Task and review semantics"),
)
ONCE = should(
    "task.dispatch.once", "A Task that is with its implementer or reviewer is not dispatched again."
)
NEEDS_SPEC = should("task.dispatch.needs-spec", "A Task with no specification is not dispatched.")
EXECUTABLE = must(
    "task.dispatch.executable",
    "If the implementer's executable is missing, dispatch is refused before any message is sent.",
    session_runtime("Task and review semantics"),
)


def obstacle(state: State, ask: Dispatch) -> Rule | None:
    """The rule under which this dispatch may not go ahead; of several, the first."""
    task = state.tasks[ask.task]
    applying = [
        (NEEDS_RESUME, task["status"] in workflow.ENDED),
        (workflow.FINAL, workflow.is_final(task["status"])),
        (ONCE, not workflow.allows(task["status"], "dispatch")),
        (NEEDS_SPEC, not specification(state, ask)),
        (EXECUTABLE, not state.installed),
        (record.REGISTERED, not record.has_registered_roles(state, task)),
    ]
    return next((rule for rule, applies in applying if applies), None)


def _refusal(rule: Rule, state: State, ask: Dispatch, reply: Reply) -> Clauses:
    if rule is record.REGISTERED:  # it may go ahead without its reviewer, or with the registry's roles
        earlier = len(state.sent.get(ORDER, ()))

        def is_between_agents(orders: tuple[Message, ...] | None) -> bool:
            return all({each.sender, each.recipient} <= {*state.agents} for each in (orders or ())[earlier:])

        orders = Like(f"no {ORDER} from or to an agent that is not registered", is_between_agents)
        yield Becomes(rule, ("sent", ORDER), [orders], orders.words)
        return
    yield sends(rule, state, ORDER, words=f"a refusal, and no {ORDER}")
    if rule in (ONCE, workflow.FINAL):  # the answer may be the Task as it stands
        yield opens_no_session(rule, state)
    else:
        yield Holds(rule, not reply.ok, "a refusal")
    if rule is NEEDS_RESUME:
        yield Becomes(rule, status_of(ask.task), workflow.ENDED)


# Steps 3 and 4.

SENDS = must(
    "task.dispatch.sends",
    "A dispatch sends one `IMPLEMENT` from the planner to the implementer, holding the specification.",
    overview("Architecture"),
)


def _order(state: State, ask: Dispatch, task: Record) -> Clauses:
    """A role that nobody named may be looked up again, so the order goes by the roles that the Task has now."""
    planner, implementer, past = task["planner"], task["implementer"], state.past(ask.task)
    order = Message(ANY, planner, implementer, holding(specification(state, ask)))
    words = f"one {ORDER} from {planner} to {implementer}, holding the specification"
    yield sends(SENDS, state, ORDER, order, words=words)
    for role, agent in past.named.items():
        yield Becomes(record.NAMED, ("tasks", ask.task, role), [agent])
    if past.round:
        later = Like(f"above {past.round}", lambda round: round > past.round)
        yield Becomes(workflow.ROUNDS, ("tasks", ask.task, "round"), [later])


# Step 5.

PROMPTED = must(
    "task.dispatch.prompted",
    "The agent gets the specification once for each dispatch, as an argument or as input.",
    session_runtime("Task and review semantics"),
)
FEEDBACK = must(
    "task.dispatch.feedback",
    "After `CHANGES_REQUESTED`, the next dispatch gives the agent the review's feedback with the specification.",
    session_runtime("Task and review semantics"),
    follows=("task.dispatch.prompted",),
)


def _delivery(
    state: State, ask: Dispatch, handover: Handover, task: Record, processes: Mapping[int, Process]
) -> Clauses:
    process = processes.get(handover.process or 0, Process("nobody", alive=False))
    yield Holds(
        PROMPTED,
        (process.agent, handover.times) == (task["implementer"], 1),
        f"{task['implementer']} gets the specification once",
        f"{process.agent} got it, and it was given {handover.times} times",
    )
    if process.alive and (words := state.past(ask.task).feedback):
        got = f"it got {process.heard[-600:]!r}"
        yield Holds(FEEDBACK, words in process.heard, f"the agent is told {words!r}", got)


HEARD = should(
    "task.dispatch.heard",
    "An agent that discards its input as it starts gets the specification once, or its Task does not go on waiting.",
    f"{session_runtime('Task and review semantics')} writes the specification, and does not say that it is read",
    follows=("task.dispatch.prompted",),
)


def to_late_listener(reply: Reply, times: int, status: str) -> Clauses:
    """The agent is one of `session.editors`. `times` and the Task's `status` are as they come to be in the end."""
    reported = not times and (not reply.ok or status == "ERROR")
    observed = f"it got the specification {times} times, and the Task is {status}"
    yield Holds(HEARD, times == 1 or reported, "the specification once, a refusal, or ERROR", observed)


SESSION = must(
    "task.dispatch.session",
    "A dispatched Task's `sessionId` names a Session of its implementer.",
    overview("Architecture"),
)
REUSES = must(
    "task.dispatch.reuses",
    "After `CHANGES_REQUESTED`, a dispatch keeps the Task's Session while it is healthy.",
    session_runtime("Task and review semantics"),
    follows=("task.dispatch.session",),
)
REPLACES = must(
    "task.dispatch.replaces",
    "If the Task's Session has ended, a dispatch starts another.",
    session_runtime("Task and review semantics"),
)
LOST_RECORD = should(
    "task.dispatch.lost-session",
    "If the record of the Task's Session is gone, a dispatch starts another.",
    follows=("task.dispatch.replaces",),
)


def _renewal(state: State, ask: Dispatch) -> Rule | None:
    """The rule that asks for another Session than the Task's last."""
    session = state.tasks[ask.task].get("sessionId")
    if session and session not in state.sessions:
        return LOST_RECORD
    return REPLACES if state.past(ask.task).process and not state.agent_runs(ask.task) else None


def _session(
    state: State, ask: Dispatch, handover: Handover, task: Record, sessions: Mapping[str, Record]
) -> Clauses:
    """A healthy Session may be kept or replaced after `resume`, and shared with other Tasks."""
    before, last_process = state.tasks[ask.task], state.past(ask.task).process
    old, new = before.get("sessionId"), task.get("sessionId")
    owner = sessions.get(str(new), {}).get("agent")
    found = f"its sessionId is {new}, " + (f"a Session of {owner}" if owner else "which has no record")
    yield Holds(SESSION, owner == task["implementer"], f"a Session of {task['implementer']}", found)
    if state.agent_runs(ask.task):
        if before["status"] == "CHANGES_REQUESTED" and before["implementer"] == task["implementer"]:
            kept = new == old and handover.process in (last_process, None)
            yield Holds(REUSES, kept, "the Session and the process of the last round", "another")
    elif old and last_process and (rule := _renewal(state, ask)):
        yield Holds(rule, new != old, "another Session", "the Task names the one that has ended")


# Step 6, and the wait.

WAITS = must(
    "task.dispatch.waits",
    "While the implementer works and has sent no completion, the Task is WAITING_IMPLEMENTER.",
    session_runtime("Task and review semantics"),
)
FAILURE = must(
    "task.dispatch.failure",
    "An agent that exits with an error is reported, by the Task's ERROR or by `recover inspect`.",
    overview("Architecture"),
)
EXIT_CODE = should(
    "task.dispatch.exit-code",
    "If an agent's exit puts a Task in ERROR, `lastError` is `AGENT_EXIT_NONZERO`, with the `exitCode`.",
)


def _wait(state: State, ask: Dispatch, reply: Reply, handover: Handover, task: Record) -> Clauses:
    before = state.tasks[ask.task]
    begun = TRANSITIONS[before["status"]]["dispatch"]
    has_news = completion.has_taken(state, before, task) or completion.has_faulty(
        state, task | {"status": begun}
    )
    if handover.works and not has_news:
        waiting = TRANSITIONS[begun]["hand-over"]
        yield Becomes(WAITS, status_of(ask.task), [waiting] * reply.ok, f"ok, and the Task is {waiting}")
    if handover.exit_code and task["status"] == "ERROR":
        error = task.get("lastError") or {}
        yield Holds(FAILURE, error, "a `lastError`", "the Task has none")
        if error:
            wanted, codes = (
                ["AGENT_EXIT_NONZERO", handover.exit_code],
                [error.get("code"), error.get("exitCode")],
            )
            yield Holds(EXIT_CODE, codes == wanted, f"the codes {wanted}", f"the codes {codes}")


NO_RETRY = must(
    "task.dispatch.no-retry",
    "Only a dispatch starts a Task's agent, and each does so at most once.",
    session_runtime("Task and review semantics"),
)


def starts(state: State) -> Clauses:
    """A process that is started again inside one Session leaves no record, so processes are counted too."""
    if state.dispatches:
        count = len(state.processes)
        yield Holds(NO_RETRY, count <= state.dispatches, f"at most {state.dispatches} starts", f"{count}")


# A dispatch that is cut short, or raced. From step 3 to step 6, the way above keeps `"handingOver": true` in the
# record's `dispatch` object. A dispatch that finds that, and gives no other specification, takes the work up at
# step 4, in the same round.
#
# The order's dedupe key, `task:ID:round:N:implement`, then does two jobs. The queue sends no second message with
# it. And the Host types no second text with it, which no file could ensure: a Manager may be killed after the
# Host has taken the text and before anything says so. So this way needs a Host that heeds `once`.
#
# Another way needs no key in the Host: refuse to dispatch a Task that is IMPLEMENTING. The user then has to `stop`
# and `resume` it, and the order that follows belongs to a new round.

RESUMES = must(
    "task.crash.dispatch",
    "After a dispatch is cut short, another dispatch hands the Task over, if need be after `stop` and `resume`.",
    implied(overview("Architecture"), "work can be resumed after a restart"),
)
ONCE_AFTER_CRASH = should(
    "task.crash.once",
    "A dispatch that is cut short and repeated gives the order only once in a round.",
    follows=("task.dispatch.prompted", "task.dispatch.once"),
)
ONCE_IN_RACE = should(
    "task.race.dispatch",
    "Two dispatches of one Task at the same time give the agent the order once.",
    follows=("task.dispatch.prompted", "task.dispatch.once"),
)


def after_a_stop(state: State, ask: Dispatch, reply: Reply) -> Clauses:
    """A dispatch was cut short, and the Task was stopped. What was left half done is no reason to go on."""
    yield Holds(NEEDS_RESUME, not reply.ok, "a refusal")
    yield sends(NEEDS_RESUME, state, ORDER)
    yield Becomes(NEEDS_RESUME, status_of(ask.task), workflow.ENDED)


def repeated(state: State, ask: Dispatch, reply: Reply, times: int) -> Clauses:
    """A dispatch was cut short and asked for again; if that was refused, once more after `stop` and `resume`.

    `reply` is the last, and `times` is how often any process has been given the specification since `state`.
    """
    if not obstacle(state, ask):
        seen = f"no agent has it, and the last dispatch gave {reply.error or 'ok'}"
        yield Holds(RESUMES, times, "an agent that has the specification", seen)
        if times:
            yield _once_in_a_round(ONCE_AFTER_CRASH, state, ask, times)


def raced(state: State, ask: Dispatch, replies: list[Reply], times: int) -> Clauses:
    """Both may be refused, and either may fail the Task."""

    def unless_ended(status: str) -> Clauses:
        if any(reply.ok for reply in replies) and status not in workflow.ENDED:
            yield _once_in_a_round(ONCE_IN_RACE, state, ask, times)

    yield Reads(status_of(ask.task), unless_ended)


def _once_in_a_round(rule: Rule, state: State, ask: Dispatch, times: int) -> Reads:
    def counted(round: int | None, sent: tuple[Message, ...] | None) -> Clauses:
        orders, rounds = len(sent or ()) - len(state.sent.get(ORDER, ())), round or 1
        seen = f"{orders} {ORDER}, and the specification given to an agent {times} times"
        yield Holds(rule, max(orders, times) <= rounds, f"at most {rounds} of each, in as many rounds", seen)

    return reads(counted, ("tasks", ask.task, "round"), ("sent", ORDER))
