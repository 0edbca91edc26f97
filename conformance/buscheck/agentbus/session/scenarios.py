"""The fixed scripts, which reach every rule that needs no crash or race."""

from typing import get_args

import busvectors
from buscheck.agentbus import dialects, texts
from buscheck.agentbus.session.driver import SessionDriver
from buscheck.agentbus.session.driver import steps as do
from buscheck.engine import typed_steps
from buscheck.engine.explorer import Explorer
from buscheck.engine.profile import Scenarios
from busspec.agentbus import session
from busspec.agentbus.session import keyboard

OPEN, OPEN_BOB, READ = do.Open(), do.Open("bob"), do.Read()
VERBS: tuple[do.Verb, ...] = get_args(do.Verb)


def _records(explorer: Explorer) -> None:
    cases = [do.PlantRecord(value=each["value"], valid=each["valid"]) for each in RECORDS]
    cases += [do.PlantRecord(text=text) for text in ("", "null", "[]", "{}")]
    again = [each._replace(verb=verb) for verb in VERBS[1:] for each in cases]
    respelt = [each._replace(dialect=dialect) for dialect in dialects.ODD for each in cases if each.valid]
    explorer.play(typed_steps.script(*cases, *again, *respelt, TORN_RECORD))


def _pauses(explorer: Explorer) -> None:
    crowded = do.Pause(ms=1000, crowded=True)
    # Only a pause that outlasts the target's patience shows what it does then.
    long = do.Pause(ms=explorer.budget(100, 3000, 15_000))
    explorer.play(typed_steps.script(OPEN, crowded, crowded._replace(verb="open"), long))


RECORDS = busvectors.load("session/record")["cases"]
TORN_RECORD = do.PlantRecord(text='{"id": "session_', then_open=True)
USER_FILES = ("{", '{"agents": {"ann": {"command": 1}}}', None)
ODD_PROGRAMS: tuple[do.Program, ...] = (
    "missing",
    "not-on-path",
    "unrunnable",
    "directory",
    "linked",
    "env",
    "no-interpreter",
)
ON_A_LIVE_SESSION = (
    *(do.Interrupt(), do.Resize(cols=91, rows=17), do.Write(), do.Open(prompt="Go on.")),
    *(READ, do.Print(), do.Close()),
)
"""Each owes the same to an `idle` Session as to a `busy` one. Steps in quick succession never meet the first."""

CHECKS = Scenarios(session, SessionDriver)
CHECKS.explore("vectors.record", "record.read record.damaged record.isolated", _records)
CHECKS.play(
    "open",
    "open.starts open.terminal open.reuses open.registered open.prompt open.enter state.healthy"
    " record.written record.private host.socket host.name",
    [
        *(do.Open(prompt="Begin."), OPEN, do.Open(prompt="Go on."), *map(do.Open, ("nobody", "an", "anna"))),
        *(do.OpenUnregistered("anna"), do.OpenUnregistered("an"), do.OpenUnregistered(), OPEN),
        *(do.AskUnknown(verb=verb, near=near) for near in ("shorter", "longer") for verb in VERBS),
    ],
)
CHECKS.play(
    "scope",
    "open.scoped host.detached",
    [
        OPEN,
        OPEN_BOB,
        do.Configure(project="two"),
        OPEN,
        do.NewCaller("restart"),
        OPEN_BOB,
        do.NewCaller("switch"),
        OPEN,
    ],
)
CHECKS.play(
    "executable",
    "executable.precedence executable.no-fallback executable.ordinary executable.user-file",
    [do.OpenMisconfigured("damage-user-file", text) for text in USER_FILES],
    [
        *(do.Configure(project="one", user="two"), OPEN, do.Configure("anna", user="one-more")),
        *(do.Configure(user="two", args=["two words"], args_from_user=True), OPEN),
        *(do.Configure(user="missing"), OPEN, do.Configure(user="unrunnable"), OPEN),
    ],
    [step for each in ODD_PROGRAMS for step in (do.Configure(project=each, user="two"), OPEN)],
)
CHECKS.play(
    "on-path",
    "open.starts open.reuses",
    [OPEN_BOB, do.Configure(project="on-path"), OPEN, OPEN, do.NewCaller("restart"), OPEN],
)
CHECKS.play(
    "arguments",
    "executable.arguments record.redacted adapter.placeholders adapter.verbatim open.prompt",
    [
        do.Configure(
            args=[
                "two words",
                "$HOME",
                "*",
                "it's",
                "é",
                "",
                "*",
                " a\nb ",
                "$&\\1",
                "token=kqzvjxwm",
                "{root}/{agent}",
                "{agent}:{root}:{agent}:{root}",
            ]
        ),
        OPEN,
        do.Configure("bob", args=["--ask={prompt}"]),
        do.Open("bob", "Explain {root} and {agent}."),
        do.Open("bob", "Go on."),
        do.Open("bob", "Go on."),
        do.Close(graceful=False),
        do.Open("bob", texts.LINE.replace("{0}", "")),
    ],
)
CHECKS.play(
    "exits",
    "state.exited state.failed state.killed state.no-retry open.replaces close.again write.ended read.after-exit",
    [
        *(OPEN, do.End(code=3), do.Write(), do.Close(), OPEN_BOB, do.Status(pick=1)),
        *(do.End(code=0), do.Write(), do.Open("bob", "Begin."), do.End(), do.Write(), READ),
        *(do.Read("inspect", max_bytes=9), do.Read(max_bytes=9, cursor="none")),
    ],
)
CHECKS.play(
    "close",
    "close.ends close.graceful close.patient close.endpoint state.closed",
    [OPEN, OPEN_BOB, do.Close(), do.Write(), do.Status(pick=1), do.Close(pick=1, answer=130)],
    [OPEN, do.Close(graceful=False), OPEN, do.Close(answer="resist"), OPEN, do.Close(answer="ignore")],
    [OPEN, do.Close(answer="ignore")] * 2,  # a stall of the machine can hide haste
)
CHECKS.play(
    "strangers",
    "state.lost inspect.read-only close.own-process id.known error.code",
    [
        *(do.AskUnknown(verb=verb, escape=escape) for escape in (False, True) for verb in VERBS),
        *(do.PlantLost(verb=verb) for verb in VERBS),
        *(do.PlantLost(state=state) for state in ("starting", "busy", "idle")),
        *(do.PlantLost(verb="none", state=state) for state in ("starting", "running", "busy", "idle")),
        *(do.PlantRecord(value=each["value"], valid=True, own=True) for each in RECORDS if each["valid"]),
        OPEN,
        do.PlantLost(verb="none"),
        OPEN,
    ],
)
CHECKS.play(
    "foreign",
    "host.foreign record.linked",
    [do.PlantForeign(kind="file"), do.PlantForeign(), do.PlantLink(), do.PlantLink(kind="directory")],
)
CHECKS.play(
    "unstarted",
    "adapter.known state.unstarted",
    [do.OpenMisconfigured("no-program"), do.OpenMisconfigured("unknown-adapter")],
)
CHECKS.play("copy", "copy.apart open.scoped", [OPEN, do.Copy()])
CHECKS.play("activity", "state.busy state.idle", [OPEN, do.Activity("busy"), do.Activity("quiet")])
CHECKS.play(
    "live-states",
    "interrupt.delivered resize.applied write.delivered open.reuses open.prompt read.shown close.graceful",
    *(
        [OPEN, *(step for each in ON_A_LIVE_SESSION for step in (activity, each))]
        for activity in (do.Activity("quiet"), do.Activity("busy"))
    ),
)
CHECKS.play(
    "input",
    "write.delivered write.submit write.whole resize.applied interrupt.delivered",
    [
        *(OPEN, OPEN_BOB, do.Write(text="$(touch x); `id` 'é界'\nsecond line"), do.Write(pick=1)),
        *(
            do.Write(pick=1),
            do.Write(submit=False),
            do.Write(text="x", times=6000),
            do.Write(text="a short line\n", times=10_000),
        ),
        *(do.Resize(cols=91, rows=17), do.Interrupt(), do.Resize(1, 91, 17), do.Interrupt(1), do.EditLines()),
        *(do.Write(text="x", times=keyboard.MAX_EDITED_LINE_BYTES + more) for more in (0, 1)),
    ],
)
CHECKS.play(
    "output",
    "read.shown read.cursor read.bounded read.truncation read.complete",
    [
        *(
            OPEN,
            OPEN_BOB,
            do.Print(pick=1),
            do.Print(lines=3),
            READ,
            do.Read(pick=1),
            do.Read(cursor="first"),
            do.Print(lines=5),
            do.Read(max_lines=2),
        ),
        *(do.Print(lines=5), do.Read(max_bytes=30), do.Read("inspect", max_lines=2)),
        *(
            do.Read(op, 0, lines, size, "none")
            for op in ("read", "inspect")
            for lines, size in ((2, 1000), (50, 30))
        ),
        *(do.Read("inspect", max_bytes=21), do.Print(lines=20_000), READ),
    ],
)
CHECKS.play(
    "redaction",
    "redact.output redact.cut redact.split redact.forms",
    [
        OPEN,
        *(do.Secret(0, form, how) for how in ("cut", "split") for form in ("password", "token", "bearer")),
        *(do.Secret(form=form) for form in ("json", "flag", "url", "colour")),
    ],
)
CHECKS.explore("pause", "host.paused", _pauses)
CHECKS.play("abandon", "host.abandoned", [OPEN, do.Abandon()])

# The ways in which programs go wrong: by count, by size, on a later round, and with more processes than one.

CHECKS.play(
    "counts", "open.reuses open.replaces", [do.PlantMany(1001), OPEN, OPEN, do.End(code=0), OPEN, OPEN]
)
CHECKS.play(
    "sizes",
    "redact.output redact.cut redact.split open.prompt write.delivered",
    [
        *(do.Open(prompt=texts.styled("odd", "Begin.")), do.Write(text=texts.wide(20_000))),
        *(do.Secret(how="split", split_at=at) for at in (-3, -1, 5)),
        *(do.Secret(form="bearer", how="split", split_at=at) for at in (-1, -7)),
        *(do.Secret(0, form, "split", -5, dripped=True) for form in ("password", "bearer")),
        *(do.Secret(how="cut", length=length) for length in (300, 5000, 70_000)),
        do.Secret(padding=40),
        do.Secret(padding=2060),
    ],
)
CHECKS.play(
    "rounds",
    "open.scoped open.replaces open.reuses executable.precedence",
    [
        *(OPEN, do.Configure(project="namesake"), OPEN, do.Configure(project="one", user="namesake"), OPEN),
        # Each new Session's agent or program has a name that starts a live one's, or that a live one's starts.
        *(do.Configure("anna", "one"), do.Open("anna"), do.Configure("anna", "one-more"), do.Open("anna")),
        *(do.Configure(project="one-more"), OPEN, do.Write(pick=4), do.Close(pick=4), do.Configure(), OPEN),
    ],
)
CHECKS.play(
    "limits",
    "read.bounded read.cursor",
    [
        *(OPEN, *(step for most in range(4, 16) for step in (do.Print(lines=2), do.Read(max_bytes=most)))),
        *(do.Read("inspect", max_bytes=most) for most in range(4, 16)),
    ],
)
CHECKS.play(
    "stubborn",
    "close.ends",
    [OPEN, do.Close(graceful=False, answer="ignore"), OPEN, do.Close(graceful=False, answer="resist")],
)
CHECKS.play(
    "children", "close.children", [OPEN, do.Close(child=True), OPEN, do.Close(graceful=False, child=True)]
)
CHECKS.play("jobs", "close.jobs", [OPEN, do.Close(child=True, job=True)])
CHECKS.play("editor", "write.pasted terminal.answers", [OPEN, do.Query(), do.Paste()])
CHECKS.play("slow-start", "open.listens", [do.OpenEditor()])
CHECKS.play(
    "alphabets",
    "read.shown write.delivered id.known state.killed state.failed redact.output resize.applied",
    [
        *(OPEN, *(do.Print(split=bytes) for bytes in (1, 3, 4, 9))),
        *(do.Write(text=text) for text in ("  a\tb  ", "a\\nb\\", "0", "-n", "")),
        *(do.Resize(cols=300, rows=100), do.Resize(cols=300, rows=99), do.Resize()),
        *(do.Interrupt(), do.Interrupt(), do.End(code=130, secret=True)),
        *(
            OPEN,
            do.End(signal="SIGTERM"),
            OPEN,
            do.End(signal="SIGINT", secret=True),
            OPEN,
            do.End(signal="SIGHUP"),
        ),
        *(do.AskUnknown(id=f"session_{'e' * 32}{end}") for end in ("\n", "/../x", ".json", " ")),
    ],
)
