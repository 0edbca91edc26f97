"""The reference with one fault each, and with choices that the documents allow. They run in a child process."""

import json
import os
from functools import wraps

from busref.agentbus import git
from busref.agentbus.queue import sending
from busref.agentbus.session import executables, manager
from busref.agentbus.task import claims, completing, dispatching, gate, inspection, mail, reviewing, storage
from busref.agentbus.task.tasks import Tasks
from busref.harness import CAPABILITIES, Harness
from busspec.agentbus.envelope import Failure
from busspec.agentbus.task import completion, dispatch, letters, record, release, review, workflow

FAULTS = {}
"""The name of each fault, with the rule that it breaks."""
VARIANTS = []


def _factory(plant):
    @wraps(plant)
    def make():
        plant()
        return Harness()

    return make


def breaks(rule):
    def register(plant):
        FAULTS[plant.__name__] = f"task.{rule}"
        return _factory(plant)

    return register


def allowed(plant):
    VARIANTS.append(plant.__name__)
    return _factory(plant)


def around(owner, name, wrapper):
    """Replace a function by `wrapper`, which gets the original first."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **options: wrapper(original, *args, **options))


def result(owner, name, change):
    around(owner, name, lambda original, *args, **options: change(original(*args, **options)))


def after(name, action):
    """Run `action(tasks, task)` when that method of `Tasks` has succeeded."""

    def wrapper(original, tasks, *args, **options):
        answer = original(tasks, *args, **options)
        action(tasks, answer["task"])
        return answer

    around(Tasks, name, wrapper)


def excuse(reason):
    result(completion, "objection", lambda found: None if found == reason else found)


def overwrite(tasks, task, **changes):
    tasks.store.publish_record(record.path(task["id"]), task | changes)


def start_agent(tasks, task, prompt=""):
    config = tasks._prepare()
    manager.open_session(
        tasks.store, executables.resolve(tasks.store.root, config, task["implementer"]), prompt
    )


# Records and roles.


@breaks("harness.answers")
def crashes_on_stop():
    workflow.stop = lambda task, reason: task["no such key"]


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
    result(record, "new", lambda task: task | {"spec": ""})


@breaks("record.shape")
def leaves_out_last_error():
    result(record, "new", lambda task: {key: value for key, value in task.items() if key != "lastError"})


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
    result(record, "workflow_roles", lambda roles: roles | {"implementer": "antigravity"})


@breaks("roles.named")
def follows_only_the_workflow():
    record.with_current_roles = lambda task, config: task | record.workflow_roles(config)


@breaks("roles.registered")
def trusts_any_role():
    record.require_registered = lambda *_: None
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
    result(review, "decided", lambda task: task | {"round": 1})
    result(dispatch, "order", lambda order: order._replace(dedupe_key=os.urandom(8).hex()))


@breaks("stop.stops")
def cannot_stop_a_review():
    del workflow.TRANSITIONS["REVIEWING"]["stop"]


@breaks("stop.session")
def closes_the_session_on_stop():
    after("stop", lambda tasks, task: task["sessionId"] and manager.close(tasks.store, task["sessionId"]))


@breaks("resume.reopens")
def stays_stopped():
    workflow.TRANSITIONS["STOPPED"]["resume"] = "STOPPED"


@breaks("resume.explicit")
def dispatches_on_resume():
    after("resume", lambda tasks, task: sending.send(tasks.store, dispatch.order(task)))


# Dispatch.


@breaks("dispatch.needs-spec")
def dispatches_the_title():
    around(
        dispatch,
        "admitted",
        lambda original, task, spec, config: original(task, spec or task["title"], config),
    )


@breaks("dispatch.needs-resume")
def dispatches_a_stopped_task():
    workflow.TRANSITIONS["STOPPED"]["dispatch"] = "IMPLEMENTING"


@breaks("dispatch.once")
def dispatches_twice():
    workflow.TRANSITIONS["WAITING_IMPLEMENTER"]["dispatch"] = "IMPLEMENTING"
    result(dispatch, "order", lambda order: order._replace(dedupe_key=os.urandom(8).hex()))


@breaks("dispatch.executable")
def sends_before_it_checks():
    def early(original, store, config, task_id, *rest):
        sending.send(store, dispatch.order(storage.read(store, task_id)))
        return original(store, config, task_id, *rest)

    around(dispatching, "dispatch", early)


@breaks("dispatch.sends")
def has_one_key_for_all_rounds():
    around(sending, "send", lambda send, store, draft: send(store, draft._replace(dedupe_key=draft.type)))


@breaks("dispatch.feedback")
def loses_the_feedback():
    around(dispatch, "order", lambda original, task: original(task | {"reviewFeedback": None}))


@breaks("dispatch.session")
def forgets_the_session():
    after("dispatch", lambda tasks, task: overwrite(tasks, task, sessionId=None))


@breaks("dispatch.prompted")
def types_the_prompt_twice():
    result(dispatch, "as_typed", lambda text: f"{text}\n{text}")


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


# Completions.


@breaks("completion.counts")
def never_looks():
    completing.completions = lambda *_: []


@breaks("completion.counts")
def records_the_wrong_commit():
    git.commit = lambda directory, name: git.resolve(directory, "main")


@breaks("completion.any-stage")
def looks_only_in_new():
    result(completing, "completions", lambda found: [each for each in found if "/new/" in each.path])


@breaks("completion.own-task")
def matches_a_prefix():
    result(letters, "task_of", lambda task_id: "task-a1" if "task-a1" in str(task_id) else task_id)


@breaks("completion.sender")
def takes_anyones_completion():
    excuse("wrong-sender")


@breaks("completion.type")
def takes_any_type():
    result(letters, "read", lambda letter: letter and letter._replace(type=completion.TYPE))
    mail._may_be = lambda name, *_: name.endswith(".md")


@breaks("completion.ended")
def revives_a_stopped_task():
    workflow.TRANSITIONS["STOPPED"]["complete"] = "REVIEWING"


@breaks("completion.round")
def ignores_the_round():
    excuse("wrong-round")


@breaks("completion.early")
def takes_an_early_completion():
    completion._is_early = lambda *_: False


@breaks("completion.commit")
def believes_any_hash():
    git.commit = lambda directory, name: name


@breaks("completion.visible")
def ignores_in_silence():
    result(completion, "judge", lambda verdict: verdict._replace(ignored=[]))


@breaks("completion.redacted")
def keeps_secrets():
    completion.redact = lambda text: text


# Review.


@breaks("review.approves")
def stays_under_review():
    workflow.TRANSITIONS["REVIEWING"]["approve"] = "REVIEWING"


@breaks("review.returns")
def redispatches_on_changes():
    after("review", lambda tasks, task: sending.send(tasks.store, dispatch.order(task)))


@breaks("review.needs-completion")
def approves_unfinished_work():
    workflow.TRANSITIONS["WAITING_IMPLEMENTER"]["approve"] = "APPROVED"


@breaks("review.decision")
def approves_by_default():
    def lenient(original, tasks, task_id, decision, **options):
        return original(tasks, task_id, decision if decision in review.EVENTS else review.APPROVED, **options)

    around(Tasks, "review", lenient)


@breaks("review.needs-feedback")
def takes_empty_feedback():
    around(
        review,
        "checked_feedback",
        lambda check, decision, feedback, *rest: check(decision, feedback or "none", *rest),
    )


@breaks("review.announced")
def tells_nobody():
    reviewing.announce = lambda store, notice: ""


@breaks("review.announced")
def speaks_for_the_planner():
    result(review, "notice", lambda notice: notice._replace(sender="codex"))


# The gate.


def _on_approval(*arguments):
    after(
        "review", lambda tasks, task: task["status"] == "APPROVED" and git.run(tasks.store.root, *arguments)
    )


@breaks("release.no-action")
def tags_on_approval():
    _on_approval("tag", "v1")


@breaks("release.no-action")
def merges_on_approval():
    _on_approval("branch", "--force", "main", "HEAD")


@breaks("release.no-action")
def pushes_on_approval():
    _on_approval("push", "--quiet", "origin", "HEAD")


@breaks("release.shut")
def opens_on_review():
    gate.check = lambda store, task_id, revision=None: gate._reviewed(store, task_id)._asdict()


@breaks("release.shut")
def opens_on_a_message():
    def check(original, store, task_id, revision=None):
        pleas = list(mail.scan(store, ["codex"], 0, release.CONFIRMATION))
        return {} if pleas else original(store, task_id, revision)

    around(gate, "check", check)


@breaks("release.shut")
def starts_releasing():
    CAPABILITIES.remove("release")
    review.REVIEWER_STATES[review.APPROVED] = "RELEASING"


@breaks("release.exact")
def ignores_case():
    around(release, "require_confirmation", lambda original, words: original(words.upper()))


@breaks("release.reviewed")
def releases_unreviewed_work():
    release.reviewed = lambda task: release.Reviewed(task["id"], task["implementationCommit"], None)


@breaks("release.opens")
def forgets_the_approval():
    release.is_open = lambda work, stored: False


@breaks("release.one-commit")
def lets_any_commit_through():
    gate._require_same = lambda *_: None


# Recovery.


@breaks("inspect.read-only")
def takes_a_completion_on_inspection():
    after("recover_inspect", lambda tasks, task: tasks.status(task["id"]))


@breaks("inspect.inert")
def restarts_on_inspection():
    after("recover_inspect", lambda tasks, task: task["sessionId"] and start_agent(tasks, task))


@breaks("inspect.inert")
def replays_on_inspection():
    def replay(tasks, task):
        if task["sessionId"] and inspection.session_of(tasks.store, task)["pid"]:
            manager.write(tasks.store, task["sessionId"], task["spec"])

    after("recover_inspect", replay)


@breaks("inspect.facts")
def hides_the_error():
    result(
        Tasks, "recover_inspect", lambda facts: json.loads(json.dumps(facts).replace("lastError", "other"))
    )


@breaks("inspect.session")
def omits_the_session():
    result(Tasks, "recover_inspect", lambda facts: facts | {"session": None})


@breaks("recover.held-back")
def overlooks_commits():
    claims._commits = lambda *_: []


@breaks("recover.returned")
def holds_everything():
    claims.held_back = lambda *_: {"matches": []}


@breaks("recover.shown")
def shows_no_claims():
    claims.stale = lambda *_: []


# What an implementation is free to do.


@allowed
def plain():
    """No capability but the one that keeps the test quick, its own wording, and a stricter reading."""
    CAPABILITIES[:] = ["dispatch-wait"]

    def terse(order, task):
        return order._replace(body=f"{task['spec']}\n{task.get('reviewFeedback') or ''}")

    around(dispatch, "order", lambda original, task: terse(original(task), task))
    result(completion, "concerning", lambda found: found[:1])
    for status, events in workflow.TRANSITIONS.items():
        if status not in workflow.ENDED:
            events.pop("resume", None)
        else:
            events.pop("stop")


@allowed
def strict():
    """A bad completion or any end of the agent puts the Task in ERROR, and only `status` takes a completion."""
    settle = completing.settle

    def refresh(store, config, task_id):
        with storage.locked(store, task_id) as task:
            return settle(store, config, task)

    completing.refresh = refresh
    completing.settle = lambda store, config, task: completion.Verdict(task, None, [])
    result(dispatching, "_wait", lambda found: found | {"state": "failed"} if found["state"] == "exited" else found)

    def watch(original, tasks, task_id):
        answer = original(tasks, task_id)
        bad = any(each["reason"] in ("no-commit", "unknown-commit") for each in answer["ignoredCompletions"])
        ended = answer["session"] and answer["session"]["state"] in ("exited", "failed")
        return (
            tasks.error(task_id)
            if answer["task"]["status"] in workflow.RUNNING and (bad or ended)
            else answer
        )

    around(Tasks, "status", watch)
