"""A project that is copied while a Session runs, so that the copy holds a live record of the original's."""

import shutil
from contextlib import suppress
from pathlib import Path

from buscheck.agentbus.session import ending, opening, reading, writing
from buscheck.agentbus.session.world import Session, World
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed
from busspec.agentbus.session import lifecycle
from busspec.text import shown

VERBS = ("read", "write", "open", "close")
TEXT = "This is for the copy."


def use_copy(world: World, step: Step) -> None:
    """Call each of `verbs` in the copy. It may answer as it likes, if it leaves the original alone."""
    trial, session = world.trial, world.pick(step, live=True)
    verbs = [verb for verb in step.get("verbs", VERBS) if verb in VERBS]
    trial.say(f"Copy the project while {session} runs, and in the copy call {', '.join(verbs)}.")
    # A Session that cannot outlast turning to a project at all is another rule's matter.
    world.enter(world.project.name)
    ending.check_survival(world)
    if not session.live:
        return
    copy = _copy(world)
    later = reading.new_line(world, session)
    trial.open(root=str(copy), home=str(world.home))
    for verb in verbs:
        if verb == "open":
            _open(world, session)
        elif verb == "read":
            text = world.call("read", session).get("output", "")
            trial.check(lifecycle.COPY, later not in text, "nothing printed since the copy", shown(text))
        elif verb == "write":
            world.call("write", session, input=TEXT)
        else:
            world.call("close", session, world.patience, timeout_ms=100)
    world.enter(world.project.name)
    if ending.check_healthy(world, session, lifecycle.COPY):
        heard = writing.newly_heard(world, session, lifecycle.COPY)
        trial.equal(lifecycle.COPY, "the original's process reads", "", heard)


def _copy(world: World) -> Path:
    def passing(directory: str, names: list[str]) -> list[str]:
        return names if Path(directory).name in ("locks", "tmp") else []

    copy = world.trial.root / f"copy {world.serial()}"
    with suppress(
        shutil.Error
    ):  # it names the sockets and the files that went meanwhile, and copies the rest
        shutil.copytree(world.project, copy, symlinks=True, ignore=passing)
    return copy


def _open(world: World, original: Session) -> None:
    reply = opening.request(world, original.scope[1])
    if not reply.ok:
        return
    opened = reply["session"]["id"]
    foreign = reply["reused"] and any(each.id == opened for each in world.sessions)
    world.trial.check(lifecycle.SCOPED, not foreign, "a Session of the copy's own", reply.__str__)
    if not reply["reused"] and not world.wait(world.strays):
        raise Derailed  # were it to start later, it would seem to have started unasked
