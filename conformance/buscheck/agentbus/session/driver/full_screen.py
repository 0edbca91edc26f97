"""Steps in which the process behaves as a full-screen program does."""

from contextlib import suppress

import psutil

from buscheck.agentbus.fake_agent import LATE_LISTENER
from buscheck.agentbus.session.driver import lifecycle, steps, streams
from buscheck.agentbus.session.driver.core import ProjectDriver
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus.session import editors, keyboard
from busspec.text import shown

NO_TERMINAL = "the target's processes have no terminal"
MAX_LINES = 1000


def open_editor(driver: ProjectDriver, step: steps.OpenEditor) -> None:
    """It is its trial's last step, since a target may have ended a Session whose prompt was lost."""
    if (
        driver.state.match("ann")
        or not driver.state.setups["ann"].command.runs
        or not step.prompt.isprintable()
    ):
        raise NotApplicable
    driver.trial.say(f"Open a Session for ann, with the prompt {shown(step.prompt)}.")
    driver.trial.say(
        "Its process takes up to 1 s to start, and then enters raw mode, which discards its input."
    )
    driver.agents.script(start=LATE_LISTENER)
    reply = driver.call("open", None, driver.patience, agent="ann", prompt=step.prompt)
    session = driver.observe_new(reply["session"]["id"], "ann") if reply.ok else None
    if session and not session.process.on_terminal:
        driver.trial.skip(NO_TERMINAL, editors.LISTENS)
        raise Derailed
    heard = None
    if session and driver.wait(lambda: driver.runs[session.number].events("raw")):
        heard = lifecycle.listen_for_prompt(driver, session, step.prompt, is_new=True)
    if session:
        reply = driver.call("status", session.id)
    driver.judge(editors.prompted_late(step.prompt, session.process.args if session else [], heard, reply))
    raise Derailed


def paste(driver: ProjectDriver, step: steps.Paste) -> None:
    session = driver.pick(step.pick)
    run, text = (
        driver.runs[session.number],
        "\n".join(f"line {n}" for n in range(min(max(step.lines, 1), MAX_LINES))),
    )
    driver.trial.say(f"The process of {session} enters raw mode and turns bracketed paste on.")
    if not session.process.on_terminal:
        driver.trial.skip(NO_TERMINAL, editors.PASTED)
        return
    driver.order(session, {"do": "raw"}, {"do": "print", "text": editors.PASTE_MODE})
    streams.print_and_inspect(driver, session)  # so the target has seen that
    driver.trial.say(f"Write {shown(text, 60)} to it.")
    before, reply = len(run.entries), driver.call("write", session.id, input=text)
    if driver.judge(keyboard.marked(driver.listen(session))):
        entries = [each for each in run.entries[before:] if "<marker" not in each]
        driver.judge(editors.pasted(text, reply, entries))


def query(driver: ProjectDriver, step: steps.Query) -> None:
    session = driver.pick(step.pick)
    run, term = driver.runs[session.number], ""
    driver.trial.say(f"The process of {session} enters raw mode, and asks {' and '.join(editors.QUERIES)}.")
    if not session.process.on_terminal:
        driver.trial.skip(NO_TERMINAL, editors.ANSWERED)
        return
    with suppress(psutil.Error):
        term = run.process.environ().get("TERM", "") if run.process else ""
    before, queries = len(run.input), "".join(query for query, _ in editors.QUERIES.values())
    driver.order(session, {"do": "raw"}, {"do": "print", "text": queries})
    driver.judge_in_the_end(lambda: editors.answered(run.input[before:], term))
    driver.judge(keyboard.marked(driver.listen(session)))


STEPS = performed_by(open_editor, paste, query)
