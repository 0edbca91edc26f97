"""The queue's commands, with the flags, output and exit codes of coordinate-agents' agent-bus.mjs."""

import json
import os
import signal
import sys
from collections.abc import Callable

from busref import arguments, streams
from busref.agentbus import places
from busref.agentbus.queue import setup
from busref.agentbus.queue.bus import Bus
from busref.agentbus.store import Store
from busref.arguments import REQUIRED, Flag, Given
from busref.cli import COMMANDS
from busspec.agentbus import records
from busspec.agentbus.queue import durations, layout, message
from busspec.refusal import Refused

TIMED_OUT = b"TIMEOUT\n"


def _line(path: str) -> bytes:
    """A script needs the path as it is. But a peer chose the file's name, so a terminal gets it spelt out."""
    return os.fsencode(streams.printable(path) if sys.stdout.isatty() else path) + b"\n"


def _json(record: records.Record, encode: Callable[[object], bytes] = records.pretty) -> bytes:
    return streams.printable_json(encode(record))


def _init(bus: Bus, given: Given) -> bytes:
    bus.init()
    return _json({"success": True, "root": bus.store.root, "bus": bus.store.directory}, records.compact)


def _send(bus: Bus, given: Given) -> bytes:
    optional = {"dedupe_key": given.dedupe_key, "related_commit": given.related_commit}
    return _line(
        bus.send(getattr(given, "from"), given.to, given.type, given.subject, _body(given), **optional)
    )


def _body(given: Given) -> str:
    if given.body and given.body_file:
        raise Refused("usage", "give --body or --body-file, not both")
    if given.body:
        return str(given.body)
    if not given.body_file:
        raise Refused("usage", "send needs --body or --body-file")
    data = streams.read(given.body_file, message.MAX_BODY_BYTES + 1)
    message.check_body_size(len(data))
    if not data and given.body_file == streams.STANDARD_INPUT:
        raise Refused(
            "bad-value", "standard input is empty"
        )  # most likely, what should have filled it failed
    body = arguments.decoded(data, "the body")
    if not body or "\0" in body:  # the protocol allows either body, but it is seldom what was meant
        oddity = "holds NUL bytes, as UTF-16 does" if body else "is empty"
        streams.remark(f"{streams.name_of(given.body_file)} {oddity}; it is taken as it is")
    return body


def _wait(bus: Bus, given: Given) -> bytes:
    path = bus.wait(
        given.agent,
        timeout_seconds=durations.milliseconds(given.timeout_minutes * 60, "--timeout-minutes") / 1000,
        poll_seconds=given.poll_seconds,
        lease_seconds=given.lease_seconds,
    )
    return TIMED_OUT if path is None else _line(path)


def _complete(bus: Bus, given: Given) -> bytes:
    return _line(bus.complete(given.message_path))


def _recover(bus: Bus, given: Given) -> bytes:
    held: list[records.Record] = []
    recovered = bus.recover(
        given.agent or None,
        stale_after_seconds=given.stale_after_seconds,
        force=given.force,
        on_hold=held.append,
    )
    return _json({"recovered": recovered} | ({"held_back": held} if held else {}))


def _state(bus: Bus, given: Given) -> bytes:
    return _line(
        bus.set_state(given.agent, given.state, details=given.details, related_commit=given.related_commit)
    )


def _agent_add(bus: Bus, given: Given) -> bytes:
    try:
        args = json.loads(given.args) if given.args else None
    except (ValueError, RecursionError) as error:
        raise Refused("bad-value", f"--args is not a JSON list of strings: {error}") from None
    config = bus.add_agent(given.agent, given.adapter, command=given.command or None, args=args)
    return _json({"added": given.agent, "agent": config["agents"][-1], "config": config})


def _clean(bus: Bus, given: Given) -> bytes:
    bus.clean(given.confirm)
    return _json({"removed": bus.store.directory}, records.compact)


CHANGING: dict[str, Callable[[Bus, Given], bytes]] = {
    "init": _init,
    "send": _send,
    "wait": _wait,
    "complete": _complete,
    "recover": _recover,
    "state": _state,
    "agent-add": _agent_add,
    "clean": _clean,
}


def _config(store: Store) -> records.Record:
    return setup.read_config(store) if store.repository.is_copy else setup.prepare(store)


def _status(store: Store, given: Given) -> bytes:
    from busref.agentbus.queue import states

    return _json(states.status(store, _config(store)))


def _agent_list(store: Store, given: Given) -> bytes:
    config = _config(store)
    return _json({"agents": config["agents"], "workflow": config.get("workflow", {})})


def _messages(store: Store, given: Given) -> bytes:
    from busref.agentbus.queue import browsing

    if given.id is not None:
        found = browsing.one(store, given.agent, given.stage or layout.STAGES, given.id)
        return (browsing.as_json if given.json else browsing.page)(found).encode()
    listed = list(browsing.listed(store, given.agent, given.stage or browsing.UNFINISHED))
    return ("".join(map(browsing.as_json, listed)) if given.json else browsing.table(listed)).encode()


READING: dict[str, Callable[[Store, Given], bytes]] = {
    "status": _status,
    "agent-list": _agent_list,
    "messages": _messages,
}

_COMMIT = Flag("related-commit", "the commit that it is about")

FLAGS = {
    "send": [
        Flag("from", "the sender", REQUIRED),
        Flag("to", "the recipient", REQUIRED),
        Flag("type", "such as IMPLEMENT, QUESTION or IMPLEMENTATION_DONE", REQUIRED),
        Flag("subject", "one line", REQUIRED),
        Flag("body", "the message; give this or --body-file"),
        Flag("body-file", "a file of UTF-8, or - for standard input", is_path=True),
        Flag("dedupe-key", "a second send with this key publishes nothing"),
        _COMMIT,
    ],
    "wait": [
        Flag("agent", "whose inbox", REQUIRED),
        Flag("timeout-minutes", "then print TIMEOUT and exit 2", durations.DEFAULT_TIMEOUT_SECONDS / 60),
        Flag(
            "poll-seconds",
            "the longest pause between whole looks",
            durations.DEFAULT_POLL_SECONDS,
            kind=float,
        ),
        Flag("lease-seconds", "then `recover` may take it back", durations.DEFAULT_LEASE_SECONDS, kind=float),
    ],
    "complete": [Flag("message-path", "what `wait` printed", REQUIRED, is_path=True)],
    "messages": [
        Flag("agent", "only this agent's inbox"),
        Flag(
            "stage",
            "new, processing, processed or quarantine; may be repeated (default: all but processed)",
            [],
        ),
        Flag(
            "id",
            "read this message, in any stage: the start of its id, or its file's name",
            None,
            is_path=True,
        ),
        Flag("json", "print each message as a line of JSON", False),
    ],
    "recover": [
        Flag("agent", "only this agent's claims"),
        Flag(
            "stale-after-seconds",
            "the age at which a claim with no lease is stale",
            durations.DEFAULT_STALE_AFTER_SECONDS,
            kind=float,
        ),
        Flag("force", "also take a Task's claim whose work may be done; see `busref recover inspect`", False),
    ],
    "state": [
        Flag("agent", "whose state", REQUIRED),
        Flag("state", "such as IDLE, IMPLEMENTING, WAITING, STOPPED or ERROR", REQUIRED),
        Flag("details", "words for whoever reads the status"),
        _COMMIT,
    ],
    "agent-add": [
        Flag("agent", "its id", REQUIRED),
        Flag("adapter", "such as generic-cli", REQUIRED),
        Flag("command", "its program"),
        Flag("args", "the program's arguments, as a JSON list"),
    ],
    "clean": [Flag("confirm", layout.CONFIRMATION, REQUIRED)],
}


def main(words: list[str]) -> int:
    command, *rest = words
    if words[:2] == ["recover", "inspect"]:
        from busref.agentbus.task import cli  # too heavy for the other commands

        return cli.main(words)
    given = _parse(command, rest)
    for stop in (signal.SIGTERM, signal.SIGHUP):  # unwind as Ctrl-C does, releasing any lock
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    if command in READING:
        streams.show(READING[command](places.to_read(given.root), given))
        return 0
    output = CHANGING[command](Bus(places.to_change(given.root)), given)
    streams.report(output)
    return 2 if output is TIMED_OUT else 0


def _parse(command: str, words: list[str]) -> Given:
    flags = [*FLAGS.get(command, ()), places.ROOT]
    given = arguments.parse(command, COMMANDS[command][1], flags, words)
    for flag in flags:
        if flag.default is REQUIRED and not getattr(given, flag.field):
            raise arguments.misuse(command, f"{flag.word} is required")
    arguments.require_utf8(flags, given)
    return given
