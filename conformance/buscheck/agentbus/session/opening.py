"""Steps that configure agents and open Sessions."""

import stat
from contextlib import suppress
from pathlib import Path

import psutil

from buscheck import schemas
from buscheck.agentbus.fake_agent import Run
from buscheck.agentbus.session import ending, writing
from buscheck.agentbus.session.world import BROKEN, NO_INTERPRETER, ORDINARY, Session, Setup, World
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.targets.base import MARK
from busspec.agentbus import records
from busspec.agentbus.session import CODES, adapters, executables, lifecycle, record
from busspec.harness import Reply
from busspec.text import shown

SECRET_ARGUMENT = "token=kqzvjxwm"


def configure(world: World, step: Step) -> None:
    agent = step.get("agent", "ann")
    setup = world.setups[agent] = Setup(step.get("project"), step.get("user"), step.get("args", []))
    if not setup.user:
        setup.project = setup.project or "one"
    named = [
        f"`{program}` in the {who}'s file" for who, program in vars(setup).items() if isinstance(program, str)
    ]
    arguments = f", with the arguments {shown(setup.args)}" if setup.args else ""
    world.trial.say(f"Give {agent} the program {' and '.join(named)}{arguments}.")
    world.write_setups()


def damage_user_file(world: World, step: Step) -> None:
    """The file holds `text`, or is a directory. Afterwards all is as it was."""
    trial, text, path = world.trial, step.get("text"), world.home / executables.USER_FILE
    if world.sessions:
        raise NotApplicable
    damage = "a directory" if text is None else shown(text)
    trial.say(f"Leave ann's program to the user's file, make that {damage}, and open a Session.")
    setup, world.setups["ann"] = world.setups["ann"], Setup(None, "two")
    world.write_setups()
    path.unlink()
    path.mkdir() if text is None else path.write_text(text)
    reply = trial.call("session.open", {"agent": "ann"}, blame=executables.DAMAGED)
    if not trial.check(executables.DAMAGED, not reply.ok and not world.strays(), "a refusal", reply.__str__):
        raise Derailed
    path.rmdir() if text is None else path.unlink()
    world.setups["ann"] = setup
    world.write_setups()


def switch(world: World, step: Step) -> None:
    other = "second project" if world.project.name == "first project" else "first project"
    world.trial.say(f"Turn to the {other}.")
    world.enter(other)
    ending.check_survival(world)


def open_session(world: World, step: Step) -> None:
    agent, prompt = step.get("agent", "ann"), step.get("prompt")
    world.trial.say(
        f"Open a Session for {agent}" + (f", with the prompt {shown(prompt)}:" if prompt else ":")
    )
    judge(world, agent, prompt, request(world, agent, prompt))


def request(world: World, agent: str, prompt: str | None = None) -> Reply:
    return world.trial.call("session.open", {"agent": agent, **({"prompt": prompt} if prompt else {})})


def judge(world: World, agent: str, prompt: str | None, reply: Reply) -> None:
    trial, setup = world.trial, world.setups.get(agent)
    known = next((each for each in world.sessions if reply.ok and each.id == reply["session"]["id"]), None)
    trial.say(f"{reply.error}." if not reply.ok else f"{known} again." if known else "a new one.")
    if setup is None:
        world.expect_refusal(lifecycle.REGISTERED, reply, "INVALID_AGENT_CONFIG")
    elif setup.program == NO_INTERPRETER:
        if not reply.ok:  # a target may just as well try it, and report a Session that has failed
            trial.check(CODES, reply.refused_with(*BROKEN.values()), "EXECUTABLE_NOT_RUNNABLE", reply.__str__)
    elif setup.program in BROKEN:
        world.expect_refusal(executables.NO_FALLBACK, reply, BROKEN[setup.program])
        trial.equal(executables.NO_FALLBACK, "programs started:", [], [run.name for run in world.strays()])
    else:
        _judge_opened(world, (world.project, agent, setup.program), prompt, reply, known)
        return
    if reply.ok:
        raise Derailed


def _judge_opened(
    world: World, scope: tuple[Path, str, str], prompt: str | None, reply: Reply, known: Session | None
) -> None:
    trial, setup = world.trial, world.setups[scope[1]]
    match = next((each for each in world.sessions if each.live and each.scope == scope), None)
    if match:
        held = known is match and reply["reused"]
        if not trial.check(lifecycle.REUSES, held, f"{match}, with `reused` true", reply.__str__):
            raise Derailed
        writing.check_prompt(world, match, prompt, [])
        trial.equal(lifecycle.REUSES, "programs started:", [], [run.name for run in world.strays()])
        return
    if setup.program in ORDINARY and not trial.check(
        executables.ORDINARY, reply.ok, "a Session", reply.__str__
    ):
        return
    if not reply.ok and "{prompt}" in "".join(setup.args):  # the documents let it refuse a one-shot template
        trial.skip("the target opens no Session from arguments that hold {prompt}", adapters.VERBATIM)
        return
    if not trial.check(lifecycle.STARTS, reply.ok, "a new Session", reply.__str__):
        return
    _check_is_new(world, scope, reply, known)
    if not prompt:
        busy = reply["session"]["state"] == record.BUSY
        trial.check(lifecycle.WORKING, not busy, "another state, since it has had no input", "`busy`")
    session = _new_session(world, scope, reply)
    _check_process(world, session.run, setup, prompt)
    writing.check_prompt(world, session, prompt, session.run.args)
    trial.equal(lifecycle.STARTS, "further programs started:", [], [run.name for run in world.strays()])
    ending.check_healthy(world, session)
    _check_record(world, session)


def _check_is_new(world: World, scope: tuple[Path, str, str], reply: Reply, known: Session | None) -> None:
    trial, is_planted = world.trial, reply["session"]["id"] in world.planted
    if any(each.live for each in world.sessions):
        trial.check(lifecycle.SCOPED, not (known and known.live), "a new Session", f"{known}")
    if (known and not known.live) or any(each.scope == scope for each in world.sessions):
        trial.check(
            lifecycle.REPLACES, not (known and not known.live), "a new Session", f"{known}, which has ended"
        )
    if world.planted:
        trial.check(lifecycle.LOST, not is_planted, "a new Session", "one that has no Host")
    if known or is_planted:
        raise Derailed
    trial.equal(lifecycle.STARTS, "`reused`", False, reply["reused"])


def _new_session(world: World, scope: tuple[Path, str, str], reply: Reply) -> Session:
    if not world.trial.check(
        lifecycle.STARTS, world.wait(world.unaccounted), "a process", "none was started"
    ):
        raise Derailed
    session = Session(len(world.sessions) + 1, reply["session"]["id"], scope, world.unaccounted()[0])
    world.accounted.add(session.run.pid)
    world.sessions.append(session)
    return session


def _check_process(world: World, run: Run, setup: Setup, prompt: str | None) -> None:
    trial, agent = world.trial, world.sessions[-1].scope[1]
    trial.equal(lifecycle.STARTS, "the working directory", str(world.project), run.cwd)
    trial.check(lifecycle.TERMINAL, run.on_terminal, "a terminal", "pipes or files")
    if not trial.equal(executables.PRECEDENCE, "the program", setup.program, run.name):
        raise Derailed
    # An adapter may put arguments of its own around the configured ones.
    plain = [agent, *(word for word in setup.args if "{" not in word)]
    passed = [word for word in run.args if word in plain]
    trial.check(executables.ARGUMENTS, passed == plain, shown(plain), shown(run.args))
    for word in setup.args:
        if "{prompt}" in word and prompt and "{" in prompt:
            expected = word.replace("{prompt}", prompt)
            trial.check(adapters.VERBATIM, expected in run.args, shown(expected), shown(run.args))
        elif "{" in word and (prompt or "{prompt}" not in word):
            [expected] = adapters.Activation(run.cwd, agent, [word], prompt or "").expanded()
            trial.check(adapters.EXPANDED, expected in run.args, shown(expected), shown(run.args))


def _check_record(world: World, session: Session) -> None:
    trial, agent = world.trial, session.scope[1]
    data = world.record_bytes(session.id)
    stored = records.read(data)
    problem = "no readable record" if stored is None else schemas.problem("session/record", stored)
    if not trial.check(record.WRITTEN, not problem, "a record that fits session/record", problem or ""):
        return
    assert stored is not None
    expected = {"id": session.id, "agent": agent, "command": world.command(agent), "cwd": str(world.project)}
    trial.equal(record.WRITTEN, "a record with", expected, {key: stored[key] for key in expected})
    text = records.compact(stored).decode()
    with suppress(psutil.Error):
        environment = session.run.process.environ() if session.run.process else {}
        telling = [name for name in (MARK, "PATH") if len(environment.get(name, "")) >= 16]
        kept = [name for name in telling if environment[name] in text]
        trial.equal(record.PRIVATE, "environment variables in the record:", [], kept)
    if SECRET_ARGUMENT in session.run.args:
        trial.check(
            record.ARGUMENTS_REDACTED, SECRET_ARGUMENT not in text, "no token", shown(stored.get("args"))
        )
    if path := ending.socket_of(world, session):
        name = record.socket_name(str(world.project), session.id)
        trial.equal(record.SOCKET_NAME, "a socket named", name, path.name)
        mode = stat.S_IMODE(path.stat().st_mode)
        sheltered = any(not parent.stat().st_mode & 0o011 for parent in path.resolve().parents)
        trial.check(
            record.OWNER_ONLY, sheltered or not mode & 0o022, "write access for the owner alone", f"{mode:o}"
        )
