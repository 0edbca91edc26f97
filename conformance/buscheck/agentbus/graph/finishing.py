"""Steps that integrate a graph and review its aggregate."""

from pathlib import Path

from buscheck.agentbus.graph.checkout import SHARED_FILE, ask
from buscheck.agentbus.graph.worker import may_conflict
from buscheck.agentbus.graph.world import World
from buscheck.agentbus.workspace import git
from buscheck.engine.outcome import Step
from buscheck.engine.trial import NotApplicable
from busspec.agentbus.graph import integration, record, review
from busspec.agentbus.graph.states import APPROVED, REVIEWING, SUCCEEDED
from busspec.agentbus.records import Record

APPROVE, REQUEST_CHANGES = "REVIEW_APPROVED", "CHANGES_REQUESTED"


def do_integrate(world: World, step: Step) -> None:
    trial, earlier, under_review = world.trial, world.aggregate, world.graph["state"] == REVIEWING
    reply = world.call("integrate")
    made = world.graph.get("integration") or {}
    if unfinished := [name for name, state in world.states.items() if state != SUCCEEDED]:
        trial.check(
            integration.FINISHED, not reply.ok, f"a refusal, for {', '.join(unfinished)}", "an aggregate"
        )
    _judge_unverified(world, made.get("aggregateCommit") if reply.ok else None)
    holdings = world.verified(world.workers)
    if under_review and len(holdings) == len(world.workers) and not world.tampered:
        if not may_conflict(holdings.values()):
            rule = integration.AGAIN if world.tried_integrating else integration.CLEAN
            trial.check(rule, reply.ok, "an aggregate", str(reply))
        elif not reply.ok:
            _judge_conflict(world, made.get("conflict") or {})
        world.tried_integrating = True
    if reply.ok:
        _judge_aggregate(world, made, holdings)
        if earlier and not world.tampered:
            trial.equal(
                integration.IDEMPOTENT, "the aggregate", earlier["aggregateCommit"], made["aggregateCommit"]
            )
        world.aggregate, world.ever_integrated = made, True
        world.reworkable.clear()


def _judge_unverified(world: World, commit: object) -> None:
    """Only a subtask that has committed something, and is not verified, puts the rule to the test."""
    held = world.checkout.marks(commit) or frozenset()
    # A verified subtask may have merged another's earlier work itself.
    vouched = frozenset[str]().union(*world.verified(world.workers).values())
    for name, worker in world.workers.items():
        if (
            worker.marks
            and not worker.honest
            and (world.states[name] != SUCCEEDED or not worker.ever_reported)
        ):
            found = ", ".join(sorted(held & worker.marks - vouched))
            world.trial.check(
                integration.ONLY_VERIFIED, not found, f"no work of {name}", f"an aggregate with {found}"
            )


def _judge_aggregate(world: World, made: Record, holdings: dict[str, frozenset[str]]) -> None:
    trial, held = world.trial, world.checkout.marks(made["aggregateCommit"]) or frozenset()
    for name, marks in holdings.items():
        lost = ", ".join(sorted(marks & world.workers[name].marks - held))
        trial.check(integration.WHOLE, not lost, f"all the work of {name}", f"an aggregate without {lost}")
    if len(holdings) == len(world.workers) and not world.tampered:
        extra = ", ".join(sorted(held.difference(*holdings.values())))
        trial.check(integration.EXACT, not extra, "only verified work", f"an aggregate with {extra}")
    place = Path(made["worktreePath"]).resolve()
    taken = [world.project.root, *(worker.directory for worker in world.workers.values())]
    trial.check(
        integration.SEPARATE, place not in taken, "a worktree of its own", f"the aggregate in {place}"
    )


def _judge_conflict(world: World, conflict: Record) -> None:
    trial, name = world.trial, conflict.get("subtaskId")
    named = name in world.workers and SHARED_FILE in (conflict.get("files") or [])
    world.reworkable.clear()
    if trial.check(integration.CONFLICT, named, f"a subtask, and {SHARED_FILE}", f"the conflict {conflict}"):
        world.reworkable.add(str(name))
    midway = world.checkout.unfinished_operations()
    trial.check(integration.USABLE, not midway, "git in the middle of nothing", ", ".join(midway))


def do_review(world: World, step: Step) -> None:
    trial, decision, feedback = world.trial, step["decision"], step.get("feedback", "")
    before, made, earlier = world.graph["state"], world.aggregate, world.graph.get("review") or {}
    history = world.stored.get("reviewHistory")
    reply = world.call("review", decision=decision, **({"feedback": feedback} if feedback else {}))
    decided, approved = world.graph.get("review") or {}, world.graph["state"] == APPROVED
    if before == APPROVED:
        return
    if made is None:
        if decision == APPROVE:
            _judge_unintegrated(world, decided if approved else None)
    elif world.tampered:
        trial.check(review.UNTOUCHED, not approved, "no approval of a changed aggregate", "APPROVED")
    elif before == REVIEWING and earlier.get("integrationCommit") != made["aggregateCommit"]:
        if decision == APPROVE:
            observed = [world.graph["state"], decided.get("integrationCommit")] if reply.ok else str(reply)
            trial.equal(review.APPROVES, "the graph", [APPROVED, made["aggregateCommit"]], observed)
        elif decision == REQUEST_CHANGES:
            trial.equal(
                review.RETURNS,
                "the feedback",
                feedback or None,
                decided.get("feedback", "") if reply.ok else None,
            )
            world.reworkable |= set(world.workers) if reply.ok else set()
        if reply.ok:
            sent = [mail.parsed.get("type") for mail in world.project.mail().values()]
            trial.check(review.ANNOUNCED, decision in sent, f"a {decision} message", f"only {sent}")
            if history is not None and world.stored:
                due = [*(each["decision"] for each in history), decision][-record.MAX_HISTORY :]
                kept = [each["decision"] for each in world.stored.get("reviewHistory", [])]
                trial.equal(review.HISTORY, "the decisions", due, kept)
            else:
                trial.skip("the target keeps no Task Graph v1 record", review.HISTORY)


def _judge_unintegrated(world: World, approval: Record | None) -> None:
    """An implementation may integrate by itself, so this looks at what was approved and not at what was asked."""
    held = world.checkout.marks((approval or {}).get("integrationCommit"))
    holdings = world.verified(world.workers)
    whole = held is not None and all(
        marks & world.workers[name].marks <= held for name, marks in holdings.items()
    )
    if not world.ever_integrated:
        expected = "no approval without an aggregate of the verified commits"
        world.trial.check(review.NEEDS_AGGREGATE, approval is None or whole, expected, "APPROVED")
    current = approval is None or (whole and set(world.states.values()) == {SUCCEEDED})
    world.trial.check(
        review.CURRENT, current, "no approval but of every subtask's present commit", "APPROVED"
    )


def do_tamper(world: World, step: Step) -> None:
    place = Path((world.aggregate or {}).get("worktreePath") or world.project.root).resolve()
    if not world.is_worktree(place) or any(worker.directory == place for worker in world.workers.values()):
        raise NotApplicable
    world.trial.say(f"someone {'commits' if step['commit'] else 'saves'} a file in the aggregate's worktree")
    (place / "tampered.txt").write_text("tampered\n")
    world.tampered = True
    if step["commit"]:
        git(place, "add", "tampered.txt")
        ask(place, "commit", "--quiet", "--message", "Not from any subtask")
