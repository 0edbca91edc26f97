"""The `session` profile's checks."""

import busvectors
from buscheck.agentbus.session import reading, stepped, validation
from buscheck.agentbus.session.model import Sessions
from buscheck.agentbus.session.opening import SECRET_ARGUMENT
from buscheck.agentbus.session.world import BROKEN, NO_INTERPRETER, ORDINARY
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.profile import Check, Profile, rules_in, scripted
from busspec.agentbus import session
from busspec.agentbus.session import adapters, executables, keyboard, lifecycle, output, record
from busspec.rules import Rule

RULES = [rule for rule in rules_in(session) if rule not in stepped.RULES]


def _do(op: str, **fields: object) -> Step:
    return {"op": op, **fields}


def _scenario(name: str, rules: list[Rule], *trials: list[Step]) -> Check:
    return scripted(f"session.model.{name}", Sessions, rules, *trials)


OPEN, OPEN_BOB, READ = _do("open"), _do("open", agent="bob"), _do("read")

SCENARIOS = [
    _scenario(
        "open",
        [
            *(
                lifecycle.STARTS,
                lifecycle.TERMINAL,
                lifecycle.HEALTHY,
                lifecycle.REUSES,
                lifecycle.REGISTERED,
            ),
            *(record.WRITTEN, record.PRIVATE, record.OWNER_ONLY, record.SOCKET_NAME),
            *(keyboard.PROMPT, keyboard.PROMPT_ENTERED),
        ],
        [_do("open", prompt="Begin."), OPEN, _do("open", prompt="Go on."), _do("open", agent="nobody")],
    ),
    _scenario(
        "scope",
        [lifecycle.SCOPED, lifecycle.DETACHED],
        [
            OPEN,
            OPEN_BOB,
            _do("configure", project="two"),
            OPEN,
            _do("restart"),
            OPEN_BOB,
            _do("switch"),
            OPEN,
        ],
    ),
    _scenario(
        "executable",
        [executables.PRECEDENCE, executables.NO_FALLBACK, executables.ORDINARY, executables.DAMAGED],
        [_do("damage-user-file", text=text) for text in ("{", '{"agents": {"ann": {"command": 1}}}', None)],
        [_do("configure", project="one", user="two"), OPEN, _do("configure", user="two"), OPEN],
        [
            step
            for each in (*BROKEN, *ORDINARY, NO_INTERPRETER)
            for step in (_do("configure", project=each, user="two"), OPEN)
        ],
    ),
    _scenario(
        "arguments",
        [
            executables.ARGUMENTS,
            record.ARGUMENTS_REDACTED,
            adapters.EXPANDED,
            adapters.VERBATIM,
            keyboard.PROMPT,
        ],
        [
            _do(
                "configure", args=["two words", "$HOME", "*", "it's", "é", SECRET_ARGUMENT, "{root}/{agent}"]
            ),
            OPEN,
            _do("configure", agent="bob", args=["--ask={prompt}"]),
            _do("open", agent="bob", prompt="Explain {root} and {agent}."),
        ],
    ),
    _scenario(
        "exits",
        [
            *(lifecycle.ZERO, lifecycle.NON_ZERO, lifecycle.KILLED, lifecycle.REPLACES, lifecycle.NO_RETRY),
            *(lifecycle.FINAL, keyboard.ENDED, output.AFTER_EXIT),
        ],
        [
            *(OPEN, _do("end", code=3), _do("write"), _do("close"), OPEN_BOB, _do("status", pick=1)),
            *(_do("end", code=0), OPEN_BOB, _do("end"), READ),
        ],
    ),
    _scenario(
        "close",
        [lifecycle.ENDS, lifecycle.GRACEFUL, lifecycle.PATIENT, lifecycle.CLOSED, lifecycle.REMOVES],
        [OPEN, OPEN_BOB, _do("close"), _do("status", pick=1), _do("close", pick=1, answer=130)],
        [
            OPEN,
            _do("close", graceful=False),
            OPEN,
            _do("close", answer="resist"),
            OPEN,
            _do("close", answer="ignore"),
        ],
    ),
    _scenario(
        "strangers",
        [lifecycle.LOST, lifecycle.READ_ONLY, lifecycle.OWN_PROCESS, record.KNOWN, session.CODES],
        [
            *(_do("unknown", verb=verb) for verb in ("status", "inspect", "read", "write", "close")),
            _do("unknown", escape=True),
            *(_do("lost", verb=verb) for verb in ("inspect", "status", "close", "none")),
            OPEN,
        ],
    ),
    _scenario(
        "foreign",
        [record.FOREIGN, record.LINKED],
        [
            *(_do("foreign", kind=kind) for kind in ("file", "socket")),
            *(_do("link", kind=kind) for kind in ("file", "directory")),
        ],
    ),
    _scenario(
        "unstarted", [adapters.KNOWN, lifecycle.UNSTARTED], [_do("no-program"), _do("unknown-adapter")]
    ),
    _scenario("copy", [lifecycle.COPY, lifecycle.SCOPED], [OPEN, _do("copy")]),
    _scenario("activity", [lifecycle.WORKING, lifecycle.QUIET], [OPEN, _do("busy"), _do("quiet")]),
    _scenario(
        "input",
        [keyboard.DELIVERED, keyboard.SUBMIT, keyboard.WHOLE, keyboard.RESIZED, keyboard.INTERRUPTED],
        [
            *(OPEN, OPEN_BOB, _do("write", text="$(touch x); `id` 'é界'\nsecond line"), _do("write", pick=1)),
            *(_do("write", submit=False), _do("write", text="x", times=6000)),
            *(
                _do("write", text="a short line\n", times=10_000),
                _do("resize", cols=91, rows=17),
                _do("interrupt"),
            ),
        ],
        [
            *(OPEN, _do("edit-lines")),
            *(_do("write", text="x", times=keyboard.MAX_EDITED_LINE_BYTES + more) for more in (0, 1)),
        ],
    ),
    _scenario(
        "output",
        [output.SHOWN, output.CURSOR, output.BOUNDED, output.TRUNCATION, output.COMPLETE],
        [
            *(OPEN, OPEN_BOB, _do("print", pick=1), _do("print", lines=3), READ, _do("print", lines=5)),
            *(_do("read", max_lines=2), _do("print", lines=5), _do("read", max_bytes=30)),
            *(_do("inspect", max_lines=2), _do("inspect", max_bytes=21), _do("print", lines=20_000), READ),
        ],
    ),
    _scenario(
        "redaction",
        [output.REDACTED, output.REDACTED_CUT, output.REDACTED_SPLIT, output.REDACTED_FORMS],
        [
            OPEN,
            *(_do("secret", form=form, how=how) for how in ("cut", "split") for form in reading.PLAIN_FORMS),
            *(_do("secret", form=form) for form in reading.OTHER_FORMS),
        ],
    ),
]


def _records(explorer: Explorer) -> None:
    cases = busvectors.load("session/record")["cases"]
    steps = [_do("record", value=case["value"], valid=case["valid"]) for case in cases]
    explorer.play([*steps, _do("record", text='{"id": "session_', then_open=True)])


def _pauses(explorer: Explorer) -> None:
    crowded = [_do("pause", verb=verb, ms=1000, crowded=True) for verb in ("status", "open")]
    # Only a pause that outlasts the target's patience shows what it does then.
    explorer.play([OPEN, *crowded, _do("pause", ms=explorer.budget(100, 3000, 15_000))])


def _search(name: str, moves: str, rules: list[Rule], length: int) -> Check:
    def explore(explorer: Explorer) -> None:
        from buscheck.agentbus.session import moves as strategies

        for steps in explorer.generate(getattr(strategies, moves), explorer.budget(2, 12, 150), length):
            explorer.play([OPEN, *steps])

    return Check(f"session.model.{name}", Sessions, [rule for rule in rules if rule in RULES], explore)


PROFILE = Profile(
    "session",
    rules_in(session),
    [
        Check("session.vectors.record", Sessions, [record.READ, record.DAMAGED, record.ISOLATED], _records),
        *SCENARIOS,
        Check("session.model.pause", Sessions, [lifecycle.PAUSED], _pauses),
        scripted("session.model.abandon", Sessions, [lifecycle.ABANDONED], [OPEN, _do("abandon")]),
        *stepped.CHECKS,
        _search("random-lifecycle", "LIFECYCLE", rules_in(lifecycle, executables), 25),
        _search("random-io", "INPUT_AND_OUTPUT", rules_in(keyboard, output), 40),
    ],
    validation.VALIDATOR,
)
