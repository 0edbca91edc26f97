"""Planted faults in completions, review, the release gate, recovery and hooks."""

import json

from busref.agentbus import git, repository
from busref.agentbus.queue import sending
from busref.agentbus.session import manager
from busref.agentbus.task import choices, claims, completing, gate, inspection, mail, reviewing
from busref.agentbus.task.tasks import Tasks
from busref.harness import CAPABILITIES
from busspec.agentbus import environment
from busspec.agentbus.task import completion, letters, release, review, workflow
from tests.task.tampering import after, around, breaks, excuse, result, start_agent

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


@breaks("completion.same-commit")
def wants_a_new_commit():
    def is_new(original, task, mail):
        return [each for each in original(task, mail) if each.related_commit != task["implementationCommit"]]

    around(choices, "concerning", is_new)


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


@breaks("completion.round")
def reads_the_round_only_from_the_key():
    around(letters, "round_of", lambda original, letter: original(letter._replace(body="")))


@breaks("completion.round")
def reads_the_round_only_from_the_body():
    around(letters, "round_of", lambda original, letter: original(letter._replace(dedupe_key="")))


@breaks("completion.early")
def takes_an_early_completion():
    choices._is_early = lambda *_: False


@breaks("completion.commit")
def believes_any_hash():
    git.commit = lambda directory, name: name


@breaks("completion.visible")
def ignores_in_silence():
    result(choices, "take_completion", lambda verdict: verdict._replace(ignored=[]))


@breaks("completion.redacted")
def keeps_secrets():
    completion.redact = lambda text: text


# Review.


@breaks("review.approves")
def stays_under_review():
    workflow.TRANSITIONS["REVIEWING"]["approve"] = "REVIEWING"


@breaks("review.returns")
def redispatches_on_changes():
    after("review", lambda tasks, task: sending.send(tasks.store, choices.order(task)))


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


@breaks("review.remarks")
def approves_without_a_word():
    result(
        review, "notice", lambda sent: sent._replace(body="Good.") if sent.type == review.APPROVED else sent
    )


@breaks("review.history")
def keeps_only_the_last_review():
    result(choices, "announced", lambda task: task | {"reviewHistory": task["reviewHistory"][-1:]})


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


@breaks("recover.earlier-commit")
def goes_by_dates_alone():
    around(
        claims,
        "_commits",
        lambda original, store, task, claim: original(store, task | {"dispatch": {}}, claim),
    )


@breaks("recover.returned")
def holds_everything():
    claims.held_back = lambda *_: {"matches": []}


@breaks("recover.shown")
def shows_no_claims():
    claims.stale = lambda *_: []


# Git hooks.


@breaks("hook.runtime")
def asks_the_hooks_repository():
    repository._has_own_bus = lambda directory: False
    environment.without_repository = dict


@breaks("hook.agent")
def hands_git_dir_to_the_agent():
    manager.without_repository = dict
