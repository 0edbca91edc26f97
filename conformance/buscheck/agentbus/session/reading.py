"""Steps that print and read.

Every printed line ends in a label that names its Session and its place, so that any excerpt shows what is
missing, repeated or foreign. The label is written twice, so that two halves of cut lines never make a third.
"""

import re
from itertools import count

from buscheck.agentbus.fake_agent import Action
from buscheck.agentbus.session.world import Session, World
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed
from buscheck.targets.replies import Json
from busspec.agentbus.session import output
from busspec.rules import Rule
from busspec.text import plural, shown

MAX_LINES = 100_000
LIMITED_PAGES = 4
FEW_LINES = 10
"""So few that any target keeps them all, and gives them in one read."""

PLAIN_FORMS = {"password": "password=", "token": "token=", "bearer": "Authorization: Bearer "}
OTHER_FORMS = {
    "json": '{"api_key": "',
    "flag": "deploy --token ",
    "url": "https://deploy:",
    "colour": "\x1b[1mpassword\x1b[0m: ",
}
CLOSERS = {"json": '"}', "url": "@example.invalid/"}


def _line(session: Session, place: object = "{n}") -> str:
    return f"é界 said <{session.number}.{place}/{session.number}.{place}>"


def _labels(text: str) -> list[tuple[int, int]]:
    return [(int(number), int(place)) for number, place in re.findall(r"<(\d{1,9})\.(\d{1,9})/\1\.\2>", text)]


def printing(session: Session, lines: int) -> Action:
    session.printed += lines
    return {"do": "print", "text": f"{_line(session)}\n", "times": lines, "first": session.printed - lines}


def print_lines(world: World, step: Step) -> None:
    session, lines = world.pick(step, live=True), min(max(step.get("lines", 1), 1), MAX_LINES)
    world.trial.say(f"The process of {session} prints {plural(lines, 'line')}.")
    _print(world, session, lines)


def new_line(world: World, session: Session) -> str:
    """Have a line printed, and return it once the target has taken it in."""
    _print(world, session)
    return _line(session, session.printed - 1)


def _print(world: World, session: Session, lines: int = 1, before: str = "") -> str:
    """Have lines printed, and return what `inspect` shows once the target has taken them in."""
    world.agents.order(session.run, {"do": "print", "text": before}, printing(session, lines))
    last, text = (session.number, session.printed - 1), ""

    def taken_in() -> bool:
        nonlocal text
        text = _inspect(world, session)
        return last in _labels(text)

    world.wait(taken_in)
    expected = _line(session, last[1])
    if not world.trial.check(
        output.SHOWN, expected in text, f"output that ends {shown(expected)}", shown(text)
    ):
        raise Derailed
    return text


def _inspect(world: World, session: Session, **limits: int | None) -> str:
    reply = world.call("inspect", session, 0, **limits)
    text = str(reply["output"]["output"]) if reply.ok else ""
    _check_excerpt(world, session, text, limits)
    return text


def _check_excerpt(world: World, session: Session, text: str, limits: Json) -> None:
    labels = _labels(text)
    if labels:
        orderly = labels == sorted(set(labels)) and {number for number, _ in labels} == {session.number}
        world.trial.check(output.SHOWN, orderly, f"lines of {session}, each once and in order", shown(text))
    # A character that a cut has split may be shown as U+FFFD, which is longer.
    sizes = {
        "max_bytes": len(text.replace("\ufffd", "").encode(errors="replace")),
        "max_lines": text.count("\n"),
    }
    for name, limit in limits.items():
        if limit is not None:
            unit = name.removeprefix("max_")
            world.trial.check(
                output.BOUNDED, sizes[name] <= limit, f"at most {limit} {unit}", f"{sizes[name]}"
            )


def _limits(step: Step) -> Json:
    return {name: step[name] for name in ("max_lines", "max_bytes") if step.get(name) is not None}


def _told(limits: Json) -> str:
    return "".join(f", at most {limit} {name.removeprefix('max_')}" for name, limit in limits.items())


def inspect(world: World, step: Step) -> None:
    session = world.pick(step)
    world.trial.say(f"Inspect {session}{_told(_limits(step))}.")
    _inspect(world, session, **_limits(step))


def read(world: World, step: Step) -> None:
    session = world.pick(step)
    world.trial.say(f"Read {session} from the last cursor until no more comes{_told(_limits(step))}.")
    _follow(world, session, _limits(step))


def _follow(world: World, session: Session, limits: Json) -> str:
    """Read on to the end. A target may page from the front, or skip to the back and say so."""
    trial, text, truncated = world.trial, "", False
    for page in count():
        asked = limits if page < LIMITED_PAGES else {}
        reply = world.call("read", session, cursor=session.cursor, **asked)
        if not reply.ok:
            if session.live:
                trial.check(output.SHOWN, False, "output", str(reply))
            return text
        _check_excerpt(world, session, reply["output"], asked)
        text, truncated = text + reply["output"], truncated or reply.get("truncated", False)
        before, session.cursor = session.cursor, reply.get("nextCursor") or session.cursor
        if (not reply["output"] and not asked) or (reply["output"] and session.cursor == before):
            break
        if page > session.printed + 1000:
            break
    places = [place for number, place in _labels(text) if number == session.number]
    unread, session.passed = range(session.passed, session.printed), session.printed
    repeats = len(places) - len(set(places).intersection(unread))
    if session.live and reply["output"]:
        trial.check(
            output.CURSOR, False, "a cursor that moves past the output", f"the cursor {session.cursor} again"
        )
    elif unread.start or places:
        trial.check(output.CURSOR, not repeats, "no line again", f"{plural(repeats, 'line')} again")
    missing = len(set(unread).difference(places))
    if missing or (unread and limits):
        observed = f"{missing:,} of {plural(len(unread), 'new line')} missing, and `truncated` false"
        trial.check(output.TRUNCATION, truncated or not missing, "every new line, or `truncated`", observed)
    if unread and not (missing or limits) and session.printed <= FEW_LINES:
        trial.check(output.COMPLETE, not truncated, "`truncated` false, with every line shown", "it is true")
    if unread and session.live and not limits:
        trial.check(
            output.SHOWN, unread[-1] in places, f"the line {shown(_line(session, unread[-1]))}", shown(text)
        )
    return text


def check_last_words(world: World, session: Session) -> None:
    text, expected = _inspect(world, session), _line(session, session.printed - 1)
    world.trial.check(output.AFTER_EXIT, expected in text, f"output that ends {shown(expected)}", shown(text))


def secret(world: World, step: Step) -> None:
    """`how` is "whole", "cut" or "split". The last two are judged only if the whole form is hidden."""
    trial, session = world.trial, world.pick(step, live=True)
    form, how = step.get("form", "password"), step.get("how", "whole")
    label, closer = (PLAIN_FORMS | OTHER_FORMS)[form], CLOSERS.get(form, "") + "\n"
    value = _credential(world)
    trial.say(f"The process of {session} prints {shown(label + value + closer)}.")
    _follow(world, session, {})
    texts = [_print(world, session, 1, label + value + closer), _follow(world, session, {})]
    if not _hidden(world, output.REDACTED if form in PLAIN_FORMS else output.REDACTED_FORMS, value, texts):
        return
    if how == "cut" and form in PLAIN_FORMS:
        trial.say("Inspect it with limits that fall around the label's end.")
        after = len(f"{closer}{_line(session, session.printed - 1)}\n".encode())
        sizes = (after + len(value) + more for more in (-6, 2, 5))
        _hidden(
            world, output.REDACTED_CUT, value, [_inspect(world, session, max_bytes=size) for size in sizes]
        )
    elif how == "split" and form in PLAIN_FORMS:
        trial.say("Then it prints the label alone, that is read, and it prints another value.")
        world.agents.order(session.run, {"do": "print", "text": label})
        # A target may rightly hold an unfinished line back, so this wait is short and blames nobody.
        world.agents.wait(lambda: _inspect(world, session).endswith(label), 0.5)
        _follow(world, session, {})
        value = _credential(world)
        texts = [_print(world, session, 1, value + closer), _follow(world, session, {})]
        _hidden(world, output.REDACTED_SPLIT, value, texts)


def _credential(world: World) -> str:
    return f"kqzvjxwmQZKV{world.serial():04}zqkvwxjm"


def _hidden(world: World, rule: Rule, value: str, texts: list[str]) -> bool:
    # Showing a credential's first or last few characters is a common way to redact it.
    leaks = [line for text in texts for line in text.splitlines() if value[8:-4] in line]
    return world.trial.check(rule, not leaks, "the value is hidden", lambda: shown(leaks[0]))
