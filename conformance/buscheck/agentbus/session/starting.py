"""Opens that can start nothing, though the command names an executable file."""

from buscheck.agentbus.session import opening
from buscheck.agentbus.session.world import NO_PROGRAM, Setup, World, state_of
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, NotApplicable
from busspec.agentbus.session import adapters, lifecycle, record
from busspec.harness import Reply


def _open_with(world: World, setup: Setup) -> Reply:
    if world.sessions or world.planted:
        raise NotApplicable
    before, world.setups["ann"] = world.setups["ann"], setup
    world.write_setups()
    reply = opening.request(world, "ann")
    world.setups["ann"] = before
    world.write_setups()
    return reply


def unknown_adapter(world: World, step: Step) -> None:
    world.trial.say("Give ann an adapter that does not exist, and open a Session.")
    reply = _open_with(world, Setup(unknown_adapter=True))
    if not world.trial.check(adapters.KNOWN, not reply.ok and not world.strays(), "a refusal", reply.__str__):
        raise Derailed


def no_program(world: World, step: Step) -> None:
    world.trial.say("Give ann an executable file that holds no program, and open a Session.")
    folder = world.record_file("any").parent
    before = set(folder.glob("session_*.json"))
    reply = _open_with(world, Setup(NO_PROGRAM))
    made = {path.stem for path in set(folder.glob("session_*.json")) - before}

    def not_failed() -> list[str]:
        replies = (
            world.call("status", each) for each in made | ({reply["session"]["id"]} if reply.ok else set())
        )
        # After a refusal, how the Session ended is the target's to say.
        right = (record.FAILED,) if reply.ok else record.ENDED
        return [state_of(each) for each in replies if each.ok and each["session"]["state"] not in right]

    world.wait(lambda: not not_failed())
    if not world.trial.equal(lifecycle.UNSTARTED, "Sessions that have not failed:", [], not_failed()):
        raise Derailed
