"""Steps that send input.

Each is followed by a marker line. Input arrives in order, so once the agent has the marker it has all that it
will ever get of the text, and neither a loss nor a repeat has to be waited for.
"""

from buscheck.agentbus.session.world import Session, World
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed
from busspec.agentbus.session import keyboard
from busspec.rules import Rule
from busspec.text import shown

SHORT_BYTES = 1000  # no terminal's line is shorter


def newly_heard(world: World, session: Session, rule: Rule = keyboard.DELIVERED) -> str:
    marker = f"<marker {world.serial()}>"
    reply = world.call("write", session, input=f"{marker}\n")
    arrived = reply.ok and world.wait(lambda: marker in session.run.input)
    observed = "it never arrived" if reply.ok else str(reply)
    if not world.trial.check(rule, arrived, f"a line that is written to {session} arrives", observed):
        raise Derailed
    start, end = session.heard, session.run.input.index(marker)
    session.heard = end + len(marker)
    return session.run.input[start:end].lstrip("\n")


def write(world: World, step: Step) -> None:
    trial, session, submit = world.trial, world.pick(step), step.get("submit", True)
    text = (step.get("text", "hello") * min(step.get("times", 1), keyboard.MAX_CHARACTERS)).strip("\n")
    trial.say(f"Write {shown(text, 60)} to {session}{'' if submit else ', with `submit` false'}.")
    reply = world.call("write", session, input=text, submit=None if submit else False)
    is_long = len(text.encode()) > SHORT_BYTES
    if not session.live:
        world.expect_refusal(
            keyboard.ENDED, reply, "SESSION_NOT_HEALTHY", *["SESSION_WRITE_FAILED"] * is_long
        )
        return
    heard = newly_heard(world, session)
    if is_long:
        held = heard.rstrip("\n") == (text if reply.ok else "")
        observed = (
            f"{len(heard.rstrip(chr(10))):,} arrived, and the write {'succeeded' if reply.ok else reply}"
        )
        trial.check(keyboard.WHOLE, held, f"all {len(text):,} characters, or a refusal and none", observed)
    elif trial.equal(keyboard.DELIVERED, "the process reads", text, heard.rstrip("\n")):
        trial.equal(keyboard.SUBMIT, "the process reads", text + "\n" * submit, heard)


def edit_lines(world: World, step: Step) -> None:
    """Only a scenario does this, since from now on the process hears nothing until a line ends."""
    session = world.pick(step, live=True)
    world.trial.say(f"The process of {session} turns line editing on.")
    world.agents.order(session.run, {"do": "edit_lines"})


def check_prompt(world: World, session: Session, prompt: str | None, arguments: list[str]) -> None:
    before = session.heard
    heard = newly_heard(world, session)
    if not prompt:
        return
    # Whether its braces are expanded is another rule's matter.
    words = prompt.partition("{")[0]
    as_argument = sum(words in argument for argument in arguments)
    if not as_argument and words not in heard:  # a target may wait for the agent to be ready
        world.wait(lambda: words in session.run.input[before:])
        heard += newly_heard(world, session)
    observed = f"{as_argument} as an argument and {heard.count(words)} typed"
    world.trial.check(keyboard.PROMPT, as_argument + heard.count(words) == 1, "the prompt, once", observed)
    if words and words in heard:
        rest = session.run.input[before:].partition(words)[2].partition("<marker")[0]
        world.trial.check(keyboard.PROMPT_ENTERED, "\n" in rest, "a line end after the prompt", "none")


def resize(world: World, step: Step) -> None:
    session, size = world.pick(step, live=True), [step.get("cols", 80), step.get("rows", 24)]
    world.trial.say(f"Resize {session} to {size[0]} columns and {size[1]} rows.")
    if not world.trial.can("resize", keyboard.RESIZED):
        return
    if not session.run.on_terminal:
        world.trial.skip("the target's processes have no terminal", keyboard.RESIZED)
        return
    world.call("resize", session, cols=size[0], rows=size[1])

    def measured() -> object:
        world.agents.order(session.run, {"do": "measure"})
        return session.run.events("size")[-1]["size"] if session.run.alive else None

    world.wait(lambda: measured() == size)
    world.trial.equal(keyboard.RESIZED, "the size", size, measured())


def interrupt(world: World, step: Step) -> None:
    session = world.pick(step, live=True)
    world.trial.say(f"Interrupt {session}, whose process carries on.")
    if not world.trial.can("interrupt", keyboard.INTERRUPTED):
        return
    world.agents.order(session.run, {"do": "on_interrupt", "actions": []})

    def counts() -> dict[str, int]:
        return {str(each): len(each.run.events("interrupt")) for each in world.sessions if each.live}

    expected = counts()
    expected[str(session)] += 1
    world.call("interrupt", session)
    world.wait(lambda: counts()[str(session)] >= expected[str(session)] or not session.run.alive)
    if world.trial.equal(keyboard.INTERRUPTED, "interrupts so far:", expected, counts()):
        newly_heard(world, session, keyboard.INTERRUPTED)
    else:
        raise Derailed
