"""Steps that configure agents, and open, ask about and end their Sessions."""

import os
import time
from functools import partial

from buscheck.agentbus.fake_agent import Action
from buscheck.agentbus.session.driver import steps, streams
from buscheck.agentbus.session.driver.core import ProjectDriver
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus.session import (
    adapters,
    closing,
    credentials,
    executables,
    hosts,
    keyboard,
    lifecycle,
    opening,
    output,
    record,
)
from busspec.agentbus.session.state import Session, Setup, Stored
from busspec.harness import Reply
from busspec.text import shown

IGNORING = {"ignore": "ignores Ctrl-C", "resist": "ignores SIGINT, SIGHUP and SIGTERM"}
LAST_WORDS = "token=kqzvjxwmQZKVlastzqkvwxjm"
HASTY_MS, GRACE_MS = 100, 300


def configure(driver: ProjectDriver, step: steps.Configure) -> None:
    given = {"project": step.project or (None if step.user else "one"), "user": step.user}
    named = " and ".join(f"`{program}` in the {who}'s file" for who, program in given.items() if program)
    if "on-path" in (step.project, step.user) and not any(
        run.args[:1] in (["ann"], ["bob"]) for run in driver.runs.values()
    ):
        raise NotApplicable  # an adapter may put arguments of its own first, and `env` would run those
    arguments = f", with the arguments {shown(step.args)}" if step.args else ""
    driver.trial.say(f"Give {step.agent} the program {named}{arguments}.")
    if from_user := step.args_from_user and not given["project"]:
        driver.trial.say("The arguments are in the user's file too.")
    project, user = (driver.commands.get(each or "") for each in given.values())
    setup = Setup(project, user, [step.agent, *step.args], args_from_user=from_user)
    driver.plant_setups(**{step.agent: setup})


def open_session(driver: ProjectDriver, step: steps.Open) -> None:
    before, ask = driver.state, opening.Open(step.agent, step.prompt or "")
    setup, match = before.setups.get(ask.agent), before.match(ask.agent)
    prompt = f", with the prompt {shown(ask.prompt)}" if ask.prompt else ""
    driver.trial.say(f"Open a Session for {ask.agent}{prompt}:")
    reply = driver.call("open", None, agent=ask.agent, prompt=ask.prompt or None)
    named = reply["session"]["id"] if reply.ok else ""
    session, heard = before.named(named), None
    driver.trial.say(f"{reply.error}." if not reply.ok else f"{session} again." if session else "a new one.")
    is_new = reply.ok and not session and named not in before.lost
    if is_new and setup and setup.command.runs:
        session = driver.observe_new(named, ask.agent)
    if session and session.live:
        heard = listen_for_prompt(driver, session, ask.prompt, is_new)
        driver.observe_files(session)
    elif not reply.ok and setup and setup.is_template:
        driver.trial.skip("the target opens no Session from arguments that hold {prompt}", adapters.VERBATIM)
    driver.lost_track |= (reply.ok and not heard) or bool(match and match.id != named)
    driver.observe_strays()
    driver.judge(opening.open_session(before, ask, reply, heard))
    if is_new and session:
        _ask_status(driver, session)


def open_unregistered(driver: ProjectDriver, step: steps.OpenUnregistered) -> None:
    """Afterwards the registry is as it was."""
    setups = driver.state.setups
    others = {agent: setup for agent, setup in setups.items() if agent != step.agent}
    program = setups[step.agent].command if step.agent in setups else driver.commands["one"]
    driver.trial.say(f"Give {step.agent} a program in the user's file, and no entry in the project's.")
    driver.state = driver.state._replace(setups=others)
    driver.plant_configs(others | {step.agent: Setup(None, program, [step.agent], args_from_user=True)})
    open_session(driver, steps.Open(step.agent))
    driver.state = driver.state._replace(setups=setups)
    driver.plant_setups()


def listen_for_prompt(driver: ProjectDriver, session: Session, prompt: str, is_new: bool) -> keyboard.Heard:
    run, words = driver.runs[session.number], keyboard.opening_words(prompt)
    heard, places = driver.listen(session), run.args if is_new else []
    if heard.text is None or any(words in each for each in (heard.text, *places)):
        return heard
    since = run.input.rindex("<marker")  # a target may wait for the agent to be ready
    driver.wait(lambda: words in run.input[since:])
    more = driver.listen(session)
    return more if more.text is None else more._replace(text=heard.text + more.text)


def open_misconfigured(driver: ProjectDriver, step: steps.OpenMisconfigured) -> None:
    """Afterwards all is as it was."""
    before, commands, path = driver.state, driver.commands, driver.home / executables.USER_FILE
    if before.sessions or (before.lost and step.op != "damage-user-file"):
        raise NotApplicable
    if step.op == "no-program":
        driver.trial.say("Give ann an executable file that holds no program, and open a Session.")
        driver.plant_setups(ann=Setup(commands["no-program"], args=["ann"]))
        _open_no_program(driver)
    elif step.op == "unknown-adapter":
        driver.trial.say("Give ann an adapter that does not exist.")
        driver.plant_setups(ann=Setup(commands["one"], args=["ann"], adapter_exists=False))
        open_session(driver, steps.Open())
    else:
        damage = "a directory" if step.text is None else shown(step.text)
        driver.trial.say(f"Leave ann's program to the user's file, and make that {damage}.")
        driver.plant_setups(ann=Setup(None, commands["two"], ["ann"]))
        path.unlink()
        path.mkdir() if step.text is None else path.write_text(step.text)
        driver.state = driver.state._replace(user_file_usable=False)
        open_session(driver, steps.Open())
        driver.state = driver.state._replace(user_file_usable=True)
        path.rmdir() if step.text is None else path.unlink()
    driver.plant_setups(**before.setups)


def _open_no_program(driver: ProjectDriver) -> None:
    known, reply = driver.recorded(), driver.call("open", None, agent="ann")
    made = (driver.recorded() - known) | ({reply["session"]["id"]} if reply.ok else set())
    status = partial(driver.call, "status")
    if not driver.judge_in_the_end(lambda: lifecycle.never_started(reply, [*map(status, made)])):
        raise Derailed
    driver.accounted |= made


def status(driver: ProjectDriver, step: steps.Status) -> None:
    session = driver.pick(step.pick, live=False)
    driver.trial.say(f"Ask for the status of {session}.")
    _ask_status(driver, session)


def _ask_status(driver: ProjectDriver, session: Session) -> None:
    reply = driver.call("status", session.id)
    session = driver.observe().sessions[session.number]
    driver.judge(lifecycle.status(session, reply))
    if session.live and not (session.process.alive and lifecycle.reports(reply, *record.LIVE)):
        driver.give_up(session)


def activity(driver: ProjectDriver, step: steps.Activity) -> None:
    if step.op in driver.unreached:
        raise NotApplicable
    reach = _leave_quiet if step.op == "quiet" else _keep_busy
    if not reach(driver, driver.pick(step.pick)):
        driver.unreached.add(step.op)


def _leave_quiet(driver: ProjectDriver, session: Session) -> bool:
    driver.trial.say(f"Leave {session} with no input or output.")
    return driver.judge_in_the_end(lambda: lifecycle.left_quiet(driver.call("status", session.id)))


def _keep_busy(driver: ProjectDriver, session: Session) -> bool:
    def work() -> list[Reply]:
        written = driver.call("write", session.id, input="more")
        streams.print_numbered(driver, session)
        return [written, driver.call("status", session.id)]

    driver.trial.say(f"Keep writing to {session}, whose process prints a line each time.")
    reached = driver.judge_in_the_end(lambda: lifecycle.kept_busy(work()))
    driver.judge(keyboard.marked(driver.listen(session)))
    return reached


def end(driver: ProjectDriver, step: steps.End) -> None:
    session = driver.pick(step.pick)
    how = f"dies of {step.signal}" if step.code is None else f"exits with {step.code}"
    driver.trial.say(
        f"The process of {session} prints a line{f', and {LAST_WORDS!r},' * step.secret} and {how}."
    )
    last: Action = (
        {"do": "die", "of": step.signal} if step.code is None else {"do": "exit", "code": step.code}
    )
    streams.print_numbered(driver, session, then=[{"do": "print", "text": LAST_WORDS * step.secret}, last])
    reply = driver.settled(session)
    ended = driver.update(session, live=False, ending=lifecycle.ending_in(reply))
    driver.judge(lifecycle.end(session, lifecycle.End(step.code)), lifecycle.in_words(reply))
    driver.judge(output.just_printed(ended, text := streams.inspect(driver, ended)))
    driver.judge(record.private(ended._replace(stored=Stored(driver.record(ended.id) or {}))))
    if step.secret:
        texts = [text, driver.call("read", ended.id, cursor=ended.cursor).get("output", "")]
        driver.judge(credentials.hidden(credentials.Credential("token", LAST_WORDS.partition("=")[2]), texts))


def close(driver: ProjectDriver, step: steps.Close) -> None:
    before, session = driver.state, driver.pick(step.pick, live=False)
    _close(driver, session, step)
    if not driver.judge(hosts.spares_others(before, session)):
        raise Derailed


def _close(driver: ProjectDriver, session: Session, step: steps.Close) -> None:
    answer = step.answer
    if not session.live:
        driver.trial.say(f"Close {session}, which has ended.")
        driver.judge(closing.close_again(session, driver.call("close", session.id, timeout_ms=HASTY_MS)))
        return
    manner = IGNORING.get(str(answer), f"exits with {answer} on Ctrl-C")
    driver.trial.say(f"Close {session}{'' if step.graceful else ' with no grace'}. Its process {manner}.")
    if step.child:
        group = " in a process group of its own" * step.job
        driver.trial.say(f"It has started a child{group}, which ignores every signal that it can.")
        driver.order(session, {"do": "fork", "job": step.job})
    exits = [{"do": "exit", "code": answer}] if isinstance(answer, int) else []
    driver.order(
        session, {"do": "resist"} if answer == "resist" else {"do": "on_interrupt", "actions": exits}
    )
    graces = {"ignore": GRACE_MS, "resist": HASTY_MS}
    timeout_ms = graces.get(str(answer), max(round(driver.patience * 1000), HASTY_MS))
    ask = closing.Close(step.graceful, timeout_ms if step.graceful else HASTY_MS)
    session, asked = driver.observe_files(session), time.monotonic()
    graceful = None if ask.graceful else False
    reply = driver.call("close", session.id, driver.patience, graceful=graceful, timeout_ms=ask.timeout_ms)
    ended = driver.wait(lambda: not driver.runs[session.number].alive)
    lasted_ms = round((time.monotonic() - asked) * 1000)  # load can only lengthen this
    if ended:
        reply, socket = driver.settled(session), session.socket
        gone = not socket or driver.wait(lambda: not os.path.lexists(socket.path))
        driver.update(session, live=False, ending=lifecycle.ending_in(reply), socket=None if gone else socket)
    driver.judge(
        closing.close(session, ask, answer, lasted_ms), f"the Session is {lifecycle.in_words(reply)}"
    )
    if not ended:
        driver.give_up(session)
    elif step.child:
        run = driver.runs[session.number]
        driver.judge_in_the_end(lambda: closing.leaves_no_child(run.has_a_child, job=step.job))


STEPS = performed_by(
    configure, open_session, open_unregistered, open_misconfigured, status, activity, end, close
)
