"""The live states. No instant is judged: a state only has to be reached, for as long as its cause lasts."""

from buscheck.agentbus.session import reading, writing
from buscheck.agentbus.session.world import World, state_of
from buscheck.engine.outcome import Step
from busspec.agentbus.session import lifecycle, record
from busspec.harness import Reply


def _is(reply: Reply, state: str) -> bool:
    return reply.ok and reply["session"]["state"] == state


def keep_busy(world: World, step: Step) -> None:
    session, replies = world.pick(step, live=True), list[Reply]()
    world.trial.say(f"Keep writing to {session}, whose process prints a line each time.")

    def busy() -> bool:
        replies.append(world.call("write", session, input="more"))
        world.agents.order(session.run, reading.printing(session, 1))
        replies.append(world.call("status", session))
        return any(_is(reply, record.BUSY) for reply in replies[-2:])

    world.trial.check(lifecycle.WORKING, world.wait(busy), "`busy`, at some time", state_of(replies[-1]))
    writing.newly_heard(world, session)


def leave_quiet(world: World, step: Step) -> None:
    session, replies = world.pick(step, live=True), list[Reply]()
    world.trial.say(f"Leave {session} with no input or output.")

    def idle() -> bool:
        replies.append(world.call("status", session))
        return _is(replies[-1], record.IDLE)

    world.trial.check(lifecycle.QUIET, world.wait(idle), "`idle`, in the end", state_of(replies[-1]))
