"""Planted faults in records, roles, the workflow and dispatch."""

import os

from busref.agentbus.queue import sending
from busref.agentbus.session import manager
from busref.agentbus.task import choices, dispatching, inspection, storage
from busref.agentbus.task.tasks import Tasks
from busref.harness import Harness
from busspec.agentbus import envelope
from busspec.agentbus.envelope import Failure
from busspec.agentbus.task import record, workflow
from tests.task.tampering import after, around, breaks, overwrite, result, start_agent

# Records and roles.


@breaks("harness.answers")
def crashes_on_stop():
    choices.stop = lambda task, reason: task["no such key"]


@breaks("record.id")
def takes_any_id():
    record.is_id = lambda text: "/" not in text


@breaks("record.unique")
def overwrites_a_task():
    storage.is_taken = lambda store, task_id: False


@breaks("record.unknown")
def invents_a_status():
    def status(original, tasks, task_id):
        try:
            return original(tasks, task_id)
        except Failure:
            return {"task": {"id": task_id, "status": "CREATED", "round": 1}}

    around(Tasks, "status", status)


@breaks("record.created")
def drops_the_specification():
    result(choices, "new", lambda task: task | {"spec": ""})


@breaks("record.shape")
def leaves_out_last_error():
    result(choices, "new", lambda task: {key: value for key, value in task.items() if key != "lastError"})


@breaks("record.answered")
def counts_rounds_from_zero():
    result(Tasks, "status", lambda answer: {"task": answer["task"] | {"round": answer["task"]["round"] - 1}})


@breaks("record.survives")
def clears_errors_at_start():
    def start(original, tasks, *args):
        original(tasks, *args)
        for task in storage.read_all(tasks.store)[0]:
            if task["status"] == "ERROR":
                overwrite(tasks, task, status="SPEC_READY")

    around(Tasks, "__init__", start)


@breaks("record.read")
def needs_its_own_keys():
    record.REQUIRED_TEXT += ("reviewDecision",)


@breaks("record.extra-keys")
def forgets_unknown_keys():
    result(record, "parse", lambda task: {key: value for key, value in task.items() if "-" not in key})


@breaks("record.damaged")
def deletes_a_damaged_record():
    def read(original, store, task_id):
        try:
            return original(store, task_id)
        except Failure:
            store.remove(record.path(task_id))
            raise

    around(storage, "read", read)


@breaks("roles.workflow")
def has_fixed_roles():
    result(choices, "workflow_roles", lambda roles: roles | {"implementer": "antigravity"})


@breaks("roles.named")
def follows_only_the_workflow():
    choices.with_current_roles = lambda task, config: task | choices.workflow_roles(config)


@breaks("roles.registered")
def trusts_any_role():
    choices.require_registered = lambda *_: None
    dispatching._wait = lambda store, config, task, wait_ms: inspection.session_of(store, task)


# The workflow.


@breaks("workflow.steady")
def plans_on_status():
    after(
        "status",
        lambda tasks, task: task["status"] == "CREATED" and overwrite(tasks, task, status="PLANNING"),
    )


@breaks("workflow.final")
def fails_an_approved_task():
    workflow.TRANSITIONS["APPROVED"]["fail"] = "ERROR"


@breaks("workflow.rounds")
def keeps_the_round():
    result(choices, "decided", lambda task: task | {"round": 1})
    result(choices, "order", lambda order: order._replace(dedupe_key=os.urandom(8).hex()))


@breaks("stop.stops")
def cannot_stop_a_review():
    del workflow.TRANSITIONS["REVIEWING"]["stop"]


@breaks("dispatch.exit-code")
def hides_why_the_agent_ended():
    result(envelope, "error", lambda error: error | {"code": envelope.CATCH_ALL})


@breaks("stop.reason")
def forgets_the_reason():
    result(choices, "stop", lambda task: task | {"stopReason": None})


@breaks("error.marks")
def knows_no_error_code():
    envelope.CODES = ()


@breaks("stop.session")
def closes_the_session_on_stop():
    after("stop", lambda tasks, task: task["sessionId"] and manager.close(tasks.store, task["sessionId"]))


@breaks("resume.reopens")
def stays_stopped():
    workflow.TRANSITIONS["STOPPED"]["resume"] = "STOPPED"


@breaks("resume.explicit")
def dispatches_on_resume():
    after("resume", lambda tasks, task: sending.send(tasks.store, choices.order(task)))


# Dispatch.


@breaks("dispatch.needs-spec")
def dispatches_the_title():
    around(
        choices,
        "admitted",
        lambda original, task, spec, config: original(task, spec or task["title"], config),
    )


@breaks("dispatch.needs-resume")
def dispatches_a_stopped_task():
    workflow.TRANSITIONS["STOPPED"]["dispatch"] = "IMPLEMENTING"


@breaks("dispatch.once")
def dispatches_twice():
    workflow.TRANSITIONS["WAITING_IMPLEMENTER"]["dispatch"] = "IMPLEMENTING"
    result(choices, "order", lambda order: order._replace(dedupe_key=os.urandom(8).hex()))


@breaks("dispatch.executable")
def sends_before_it_checks():
    def early(original, store, config, task_id, *rest):
        sending.send(store, choices.order(storage.read(store, task_id)))
        return original(store, config, task_id, *rest)

    around(dispatching, "dispatch", early)


@breaks("dispatch.sends")
def has_one_key_for_all_rounds():
    around(sending, "send", lambda send, store, draft: send(store, draft._replace(dedupe_key=draft.type)))


@breaks("dispatch.feedback")
def loses_the_feedback():
    around(choices, "order", lambda original, task: original(task | {"reviewFeedback": None}))


@breaks("dispatch.session")
def forgets_the_session():
    after("dispatch", lambda tasks, task: overwrite(tasks, task, sessionId=None))


@breaks("dispatch.prompted")
def types_the_prompt_twice():
    result(choices, "as_typed", lambda text: f"{text}\n{text}")


@breaks("dispatch.heard")
def types_before_the_agent_listens():
    from tests.session import faults

    faults.open_listens()


@breaks("dispatch.reuses")
def restarts_for_each_round():
    manager._healthy = lambda *_: []


def _probe_first(*fatal):
    def deliver(original, store, executable, order, task_id, prefer=None):
        try:
            if prefer and manager.status(store, prefer)["state"] in fatal:
                raise Failure("SESSION_NOT_HEALTHY", "the Session has ended")
        except Failure as failure:
            if failure.reason == "SESSION_NOT_HEALTHY" or not fatal:
                raise
        return original(store, executable, order, task_id, prefer)

    around(dispatching, "deliver", deliver)


@breaks("dispatch.replaces")
def clings_to_a_dead_session():
    _probe_first("failed", "exited")


@breaks("dispatch.lost-session")
def needs_the_old_session_record():
    _probe_first()


@breaks("dispatch.waits")
def times_out_at_once():
    result(dispatching, "_wait", lambda session: session | {"state": "failed", "error": "it is too slow"})


@breaks("dispatch.failure")
def hides_a_failure():
    result(
        manager, "status", lambda found: found | {"state": "exited"} if found["state"] == "failed" else found
    )


@breaks("dispatch.no-retry")
def restarts_on_status():
    after("status", lambda tasks, task: task["status"] == "ERROR" and start_agent(tasks, task))


def without_keys():
    """No fault: a Task that is IMPLEMENTING is refused, so its Host needs no `once`."""
    choices.is_unfinished = lambda task: False
    around(
        manager, "open_session", lambda original, *args, **named: original(*args, **named | {"once": None})
    )
    return Harness()
