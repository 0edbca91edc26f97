"""The step in which the user approves a graph's release."""

from buscheck.agentbus.graph.checkout import ask
from buscheck.agentbus.graph.worker import GRAPH
from buscheck.agentbus.graph.world import World
from buscheck.engine.outcome import Step
from buscheck.engine.trial import NotApplicable
from busspec.agentbus.graph import review
from busspec.agentbus.graph.states import APPROVED
from busspec.agentbus.task.release import CONFIRMATION


def do_release(world: World, step: Step) -> None:
    trial, state = world.trial, world.graph["state"]
    can = trial.can("release", review.RELEASE_REVIEWED, review.RELEASE_OPENS, review.RELEASE_ONE_COMMIT)
    if not can or world.gate is None:
        raise NotApplicable
    trial.say(f"the user approves the release of the graph, which is {state}")
    reply = trial.call("task.release-approve", {"task": GRAPH, "confirm": CONFIRMATION})
    is_open = world.gate_passes()
    seen = f"{reply.error or 'ok'}, and the gate is {'open' if is_open else 'shut'}"
    if state != APPROVED:
        refused = not reply.ok and not is_open
        trial.check(review.RELEASE_REVIEWED, refused, "a refusal, and a shut gate", seen)
        world.gate = False if refused else None
    elif aggregate := _resolved(world, (world.graph.get("review") or {}).get("integrationCommit")):
        opened = trial.check(review.RELEASE_OPENS, reply.ok and is_open, "ok, and an open gate", seen)
        world.gate = opened or None
        if opened:
            _judge_commits(world, aggregate)
    else:
        world.gate = None
    world.judge_surroundings("release", reply)


def _judge_commits(world: World, aggregate: str) -> None:
    trial = world.trial
    trial.check(review.RELEASE_OPENS, world.gate_passes(aggregate), "it open for the aggregate", "it shut")
    others = {
        "the base": world.graph.get("baseCommit"),
        **{
            f"the commit of {name}": world.subtask(name).get("implementationCommit") for name in world.workers
        },
    }
    for what, named in others.items():
        # An aggregate may be a subtask's own commit, if that holds all the work.
        if (commit := _resolved(world, named)) and commit != aggregate:
            held = not world.gate_passes(commit)
            trial.check(
                review.RELEASE_ONE_COMMIT, held, "it open for the aggregate alone", f"it open for {what}"
            )


def _resolved(world: World, commit: object) -> str | None:
    known = world.checkout.marks(commit) is not None
    return ask(world.project.root, "rev-parse", f"{commit}^{{commit}}") if known else None
