"""Steps that type, print and read."""

import time
from collections.abc import Sequence

from buscheck.agentbus.fake_agent import Action
from buscheck.agentbus.session.driver import steps
from buscheck.agentbus.session.driver.core import ProjectDriver
from buscheck.engine.trial import Derailed
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus.session import credentials, keyboard, output
from busspec.agentbus.session.credentials import Credential
from busspec.agentbus.session.output import NO_LIMITS, Limits
from busspec.agentbus.session.state import Session
from busspec.text import plural, shown

MAX_LINES = 100_000
LIMITED_PAGES = 4
MAX_LINE = 200_000


def write(driver: ProjectDriver, step: steps.Write) -> None:
    session = driver.pick(step.pick, live=False)
    ask = keyboard.Write((step.text * min(step.times, keyboard.MAX_CHARACTERS)).strip("\n"), step.submit)
    driver.trial.say(
        f"Write {shown(ask.text, 60)} to {session}{'' if ask.submit else ', with `submit` false'}."
    )
    reply = driver.call("write", session.id, input=ask.text, submit=None if ask.submit else False)
    if session.live:
        driver.judge(keyboard.write(ask, reply, driver.listen(session)))
    else:
        driver.judge(keyboard.write_to_ended(ask, reply))


def edit_lines(driver: ProjectDriver, step: steps.EditLines) -> None:
    session = driver.pick(step.pick)
    driver.trial.say(f"The process of {session} turns line editing on.")
    driver.order(session, {"do": "edit_lines"})


def resize(driver: ProjectDriver, step: steps.Resize) -> None:
    session = driver.pick(step.pick)
    driver.trial.say(f"Resize {session} to {step.cols} columns and {step.rows} rows.")
    if not driver.trial.can("resize", keyboard.RESIZED):
        return
    if not session.process.on_terminal:
        driver.trial.skip("the target's processes have no terminal", keyboard.RESIZED)
        return

    def measured() -> object:
        driver.order(session, {"do": "measure"})
        return driver.observe().sessions[session.number].process.size

    driver.call("resize", session.id, cols=step.cols, rows=step.rows)
    size = driver.poll(measured, lambda size: size == (step.cols, step.rows))
    driver.judge(keyboard.resize(session, step.cols, step.rows), f"the size {shown(size)}")


def interrupt(driver: ProjectDriver, step: steps.Interrupt) -> None:
    before, session = driver.state, driver.pick(step.pick)
    driver.trial.say(f"Interrupt {session}, whose process carries on.")
    if not driver.trial.can("interrupt", keyboard.INTERRUPTED):
        return
    driver.order(session, {"do": "on_interrupt", "actions": []})
    driver.call("interrupt", session.id)
    driver.wait(lambda: driver.observe().sessions[session.number].process != session.process)
    heard = driver.listen(session)
    counts = {str(each): each.process.interrupts for each in driver.observe().sessions.values()}
    if not driver.judge(keyboard.interrupt(before, session, heard), f"interrupts so far: {shown(counts)}"):
        raise Derailed


def print_numbered(
    driver: ProjectDriver, session: Session, lines: int = 1, then: Sequence[Action] = ()
) -> Session:
    first, text = driver.update(session).printed, output.line(session, "{n}") + "\n"
    driver.order(session, {"do": "print", "text": text, "times": lines, "first": first}, *then)
    return driver.update(session, printed=first + lines)


def print_and_inspect(driver: ProjectDriver, session: Session, lines: int = 1) -> str:
    """Have lines printed, and give what `inspect` shows once the target has taken them in."""
    return _await_last_line(driver, print_numbered(driver, session, lines))


def _await_last_line(driver: ProjectDriver, session: Session) -> str:
    last = (session.number, session.printed - 1)
    text = driver.poll(lambda: inspect(driver, session), lambda text: last in output.labels(text))
    if not driver.judge(output.just_printed(session, text)):
        raise Derailed
    return text


def print_lines(driver: ProjectDriver, step: steps.Print) -> None:
    session, lines = driver.pick(step.pick), min(max(step.lines, 1), MAX_LINES)
    driver.trial.say(f"The process of {session} prints {plural(lines, 'line')}.")
    if step.split:
        driver.trial.say(
            f"Before that it prints one in two writes, the first of {plural(step.split, 'byte')}."
        )
        data = f"{output.line(session, session.printed)}\n".encode()
        driver.order(session, {"do": "print_bytes", "hex": data[: step.split].hex()})
        time.sleep(0.03)
        driver.call("inspect", session.id)
        driver.order(session, {"do": "print_bytes", "hex": data[step.split :].hex()})
        _await_last_line(driver, driver.update(session, printed=session.printed + 1))
    print_and_inspect(driver, session, lines)


def inspect(driver: ProjectDriver, session: Session, limits: Limits = NO_LIMITS) -> str:
    reply = driver.call("inspect", session.id, **limits._asdict())
    text = str(reply["output"]["output"]) if reply.ok else ""
    driver.judge(output.excerpt(session, limits, text))
    return text


def read_on(driver: ProjectDriver, session: Session, limits: Limits = NO_LIMITS) -> str:
    session, pages = driver.update(session), list[output.Page]()
    cursor, more = session.cursor, True
    while more and len(pages) <= session.printed + 1001:
        asked = limits if len(pages) < LIMITED_PAGES else NO_LIMITS
        reply = driver.call("read", session.id, cursor=cursor, **asked._asdict())
        pages.append(output.Page(asked, reply))
        before, cursor = cursor, reply.get("nextCursor") or cursor
        more = reply.ok and (cursor != before if reply["output"] else asked != NO_LIMITS)
    driver.update(session, cursor=cursor, passed=session.printed if reply.ok else session.passed)
    driver.judge(output.read(session, pages))
    return "".join(page.reply["output"] for page in pages if page.reply.ok)


def read(driver: ProjectDriver, step: steps.Read) -> None:
    session, limits = driver.pick(step.pick, live=False), Limits(step.max_lines, step.max_bytes)
    told = "".join(f", at most {n} {unit}" for n, unit in zip(limits, ("lines", "bytes"), strict=True) if n)
    if step.op == "inspect":
        driver.trial.say(f"Inspect {session}{told}.")
        inspect(driver, session, limits)
    elif step.cursor == "none":
        driver.trial.say(f"Read {session} with no cursor{told}.")
        driver.judge(output.read_last(session, limits, driver.call("read", session.id, **limits._asdict())))
    else:
        driver.trial.say(f"Read {session} from the {step.cursor} cursor until no more comes{told}.")
        if step.cursor == "first":
            driver.update(session, cursor=0, passed=0)
        read_on(driver, session, limits)


def secret(driver: ProjectDriver, step: steps.Secret) -> None:
    session, (label, closer) = driver.pick(step.pick), credentials.FORMS[step.form]
    value, other, third = (f"kqzvjxwmQZKV{next(driver.serials):04}zqkvwxjm" for _ in range(3))
    # It is the end of a long value that a limit would leave.
    long, before = (
        "k.q-z/+_" * (min(step.length, MAX_LINE) // 8),
        f"token={third} ".ljust(min(step.padding, MAX_LINE) - 1, "é") + " ",
    )

    def shown_after(text: str, how: str = "print") -> list[str]:
        read_on(driver, session)
        driver.order(session, {"do": how, "text": f"{text}{closer}\n"})
        return [print_and_inspect(driver, session), read_on(driver, session)]

    line = before * bool(step.padding) + label + long + value
    driver.trial.say(f"The process of {session} prints {shown(line + closer)}.")
    hidden = driver.judge(credentials.hidden(Credential(step.form, value), shown_after(line)))
    if not hidden or step.form not in credentials.PLAIN_FORMS:
        return
    if step.how == "cut":
        driver.trial.say("Inspect it with limits that fall around the label's end.")
        size = len(f"{value}\n{output.last_line(driver.update(session))}\n".encode())
        texts = [inspect(driver, session, Limits(max_bytes=size + more)) for more in (-6, 2, 5)]
        driver.judge(credentials.hidden(Credential(step.form, value, "cut"), texts))
    elif step.how == "split":
        cut = len(label) + step.split_at
        first, rest = (label + other)[:cut], (label + other)[cut:]
        driver.trial.say(f"Then it prints {shown(first)}, that is read, and it prints {shown(rest)}.")
        driver.trial.say("It does that a byte at a time." * step.dripped)
        driver.order(session, {"do": "print", "text": first})
        # A target may rightly hold an unfinished line back, so this wait is short and blames nobody.
        earlier = inspect(driver, session)
        driver.agents.wait(lambda: inspect(driver, session) != earlier or earlier.endswith(first), 0.15)
        texts = shown_after(rest, "drip" if step.dripped else "print")
        driver.judge(credentials.hidden(Credential(step.form, other, "split"), texts))


STEPS = performed_by(write, edit_lines, resize, interrupt, print_lines, read, secret)
