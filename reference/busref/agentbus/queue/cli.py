"""The queue's commands, with the flags, output and exit codes of coordinate-agents' agent-bus.mjs."""

import json
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable

from busref.agentbus.queue.bus import Bus
from busref.cli import COMMANDS
from busref.flags import Flags, joined
from busspec.agentbus import records
from busspec.agentbus.queue import claiming, message, recovery
from busspec.refusal import Refused

TIMED_OUT = b"TIMEOUT\n"


def _line(path: str) -> bytes:
    return os.fsencode(path) + b"\n"


def _init(bus: Bus, given: Namespace) -> bytes:
    bus.init()
    return records.compact({"success": True, "root": bus.store.root, "bus": bus.store.directory})


def _send(bus: Bus, given: Namespace) -> bytes:
    if given.body_file:
        with open(given.body_file, "rb") as file:
            data = file.read(message.MAX_BODY_BYTES + 1)
        message.check_body_size(len(data))
    elif given.body:
        data = os.fsencode(given.body)
    else:
        raise Refused("usage", "send needs --body or --body-file")
    try:
        body = data.decode()
    except UnicodeDecodeError as error:
        raise Refused("bad-value", f"the body is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    optional = {"dedupe_key": given.dedupe_key, "related_commit": given.related_commit}
    return _line(bus.send(getattr(given, "from"), given.to, given.type, given.subject, body, **optional))


def _wait(bus: Bus, given: Namespace) -> bytes:
    path = bus.wait(
        given.agent,
        timeout_seconds=claiming.milliseconds(given.timeout_minutes * 60, "--timeout-minutes") / 1000,
        poll_seconds=given.poll_seconds,
        lease_seconds=given.lease_seconds,
    )
    return TIMED_OUT if path is None else _line(path)


def _complete(bus: Bus, given: Namespace) -> bytes:
    return _line(bus.complete(given.message_path))


def _recover(bus: Bus, given: Namespace) -> bytes:
    held: list[records.Record] = []
    recovered = bus.recover(
        given.agent or None,
        stale_after_seconds=given.stale_after_seconds,
        force=given.force,
        on_hold=held.append,
    )
    return records.pretty({"recovered": recovered} | ({"held_back": held} if held else {}))


def _state(bus: Bus, given: Namespace) -> bytes:
    return _line(
        bus.set_state(given.agent, given.state, details=given.details, related_commit=given.related_commit)
    )


def _status(bus: Bus, given: Namespace) -> bytes:
    return records.pretty(bus.status())


def _agent_add(bus: Bus, given: Namespace) -> bytes:
    try:
        args = json.loads(given.args) if given.args else None
    except (ValueError, RecursionError) as error:
        raise Refused("bad-value", f"--args is not a JSON list of strings: {error}") from None
    config = bus.add_agent(given.agent, given.adapter, command=given.command or None, args=args)
    return records.pretty({"added": given.agent, "agent": config["agents"][-1], "config": config})


def _agent_list(bus: Bus, given: Namespace) -> bytes:
    config = bus.init()
    return records.pretty({"agents": config["agents"], "workflow": config.get("workflow", {})})


def _clean(bus: Bus, given: Namespace) -> bytes:
    bus.clean(given.confirm)
    return records.compact({"removed": bus.store.directory})


# Each flag with its default. None marks a required flag.
Defaults = dict[str, str | float | None]
ACTIONS: dict[str, tuple[Callable[[Bus, Namespace], bytes], Defaults]] = {
    "init": (_init, {}),
    "send": (
        _send,
        {
            "from": None,
            "to": None,
            "type": None,
            "subject": None,
            "body": "",
            "body-file": "",
            "dedupe-key": "",
            "related-commit": "",
        },
    ),
    "wait": (
        _wait,
        {
            "agent": None,
            "timeout-minutes": claiming.DEFAULT_TIMEOUT_SECONDS // 60,
            "poll-seconds": claiming.DEFAULT_POLL_SECONDS,
            "lease-seconds": claiming.DEFAULT_LEASE_SECONDS,
        },
    ),
    "complete": (_complete, {"message-path": None}),
    "recover": (_recover, {"agent": "", "stale-after-seconds": recovery.DEFAULT_STALE_AFTER_SECONDS}),
    "state": (_state, {"agent": None, "state": None, "details": "", "related-commit": ""}),
    "status": (_status, {}),
    "agent-add": (_agent_add, {"agent": None, "adapter": None, "command": "", "args": ""}),
    "agent-list": (_agent_list, {}),
    "clean": (_clean, {"confirm": None}),
}


def main(words: list[str]) -> int:
    command, *rest = words
    if words[:2] == ["recover", "inspect"]:
        from busref.agentbus.task import cli  # too heavy for the other commands

        return cli.main(words)
    action, defaults = ACTIONS[command]
    given = _parse(command, {**defaults, "root": "."}, rest)
    for stop in (signal.SIGTERM, signal.SIGHUP):  # unwind as Ctrl-C does, releasing any lock
        if signal.getsignal(stop) is signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    output = action(Bus(given.root or "."), given)
    sys.stdout.buffer.write(output)
    return 2 if output is TIMED_OUT else 0


def _parse(command: str, defaults: Defaults, words: list[str]) -> Namespace:
    flags = Flags(command, COMMANDS[command][1])
    for name, default in defaults.items():
        flags.add_argument(
            f"--{name}",
            default=default,
            type=float if isinstance(default, int | float) else str,
            help="required" if default is None else f"default: {default}" if default else None,
        )
    if command == "recover":
        flags.add_argument(
            "--force", action="store_true", help="also take a Task's claim whose work may be done"
        )
        flags.epilog = "`busref recover inspect --id TASK` shows a Task's stale claims and changes nothing."
    # An unknown flag is named before a missing one, which it is most likely a misspelling of.
    given = flags.parse_args(joined(words))
    for name, default in defaults.items():
        if default is None and not getattr(given, name.replace("-", "_")):
            flags.error(f"--{name} is required")
    return given
