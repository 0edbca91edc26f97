"""The reference with one fault planted, for `--python tests.session.faults:RULE`, with `_` for `.` and `-`.

A fault is planted in the harness and again in each Host that the harness starts.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

from busref.agentbus.session import (
    choices,
    clients,
    emulator,
    executables,
    family,
    files,
    host,
    manager,
    sockets,
    terminal,
    typist,
)
from busspec.agentbus import redaction
from busspec.agentbus.envelope import Failure
from busspec.agentbus.session import adapters, record
from busspec.agentbus.session import executables as choosing

PLANTS = {}


def around(name, owner, attribute):
    """Under this name, calls to `owner.attribute` go to the decorated function, with the real one first."""

    def register(wrapper):
        def plant():
            real = getattr(owner, attribute)
            setattr(owner, attribute, lambda *args, **named: wrapper(real, *args, **named))

        PLANTS.setdefault(name, []).append(plant)

    return register


def changed(name, owner, attribute, change):
    around(name, owner, attribute)(lambda real, *args, **named: change(real(*args, **named)))


def replaced(name, owner, attribute, value):
    PLANTS.setdefault(name, []).append(lambda: setattr(owner, attribute, value))


def forgiving(real, *args, **named):
    try:
        return real(*args, **named)
    except Failure:
        return {"id": args[1], "state": "exited"}


replaced(
    "harness.answers", files, "load", lambda store, session: json.loads(store.read(record.path(session)))
)

# Executables and adapters.

around("executable.precedence", choices, "choose")(
    lambda real, project, user, last: real(project | user, {}, last)
)
changed("executable.arguments", adapters.Activation, "expanded", lambda words: " ".join(words).split())
replaced("adapter.placeholders", adapters.Activation, "expanded", lambda self: self.args)
around("adapter.verbatim", adapters.Activation, "expanded")(
    lambda real, self: real(self._replace(args=real(self)))
)


replaced(
    "executable.user-file",
    choosing,
    "user_entry",
    lambda data, agent, _: json.loads(data)["agents"].get(agent, {}),
)


@around("executable.no-fallback", executables, "resolve")
def _(real, root, config, agent, home):
    try:
        return real(root, config, agent, home)
    except Failure:
        agents = [
            {key: value for key, value in each.items() if key != "command"} for each in config["agents"]
        ]
        return real(root, {"agents": agents}, agent, home)


@around("executable.ordinary", executables, "resolve")
def _(real, *args):
    if os.path.islink((found := real(*args)).path):
        raise Failure("EXECUTABLE_NOT_RUNNABLE", "a link")
    return found


around("adapter.known", executables, "_adapter")(lambda real, _: real("generic-cli"))

# Records.

replaced("record.linked", os.path, "islink", lambda _: False)
changed("record.written", record, "new", lambda made: made | {"command": os.path.basename(made["command"])})
changed("record.private", record, "new", lambda made: made | {"context": dict(os.environ)})
replaced("record.redacted", record, "redact_arguments", list)
changed("record.read", record, "parse", lambda stored: stored | {"exitCode": None})
replaced("record.damaged", manager, "status", lambda store, session: store.record(record.path(session)))
around("id.known", manager, "close")(forgiving)
replaced(
    "record.isolated",
    manager,
    "_readable",
    lambda store: [files.load(store, each) for each in files.ids(store)],
)
around("error.code", Failure, "__init__")(
    lambda real, self, _, text, **facts: real(self, "SPAWN_FAILED", text)
)


changed("host.name", record, "socket_name", lambda name: name.replace("agents-", "agent-"))


@around("host.socket", sockets, "listen")
def _(real, path):
    listener = real(path)
    os.chmod(path, 0o666)
    return listener


# A socket in a private directory is safe whatever its own mode.
replaced(
    "host.socket", sockets, "endpoint", lambda root, session: f"/tmp/{record.socket_name(root, session)}"
)

replaced("host.foreign", sockets, "own_socket", lambda session: session.get("endpoint"))

# Opening.

around("open.starts", terminal.Terminal, "__init__")(
    lambda real, self, argv, directory, environment: real(self, argv, os.path.dirname(directory), environment)
)
replaced("open.reuses", choices, "matches", lambda *_: False)
around("open.scoped", choices, "matches")(
    lambda real, found, root, agent, _: real(found, root, agent, found["command"])
)
replaced(
    "open.replaces",
    manager,
    "_healthy",
    lambda store, run, _: [s for s in manager.listing(store) if s["agent"] == run.agent],
)
around("open.registered", executables, "resolve")(
    lambda real, root, config, _, home: real(root, config, "ann", home)
)
around("open.enter", choices, "keystrokes")(lambda real, text, submit: real(text, False))
replaced("open.prompt", adapters.Adapter, "takes_prompt", lambda *_: False)


@around("open.terminal", terminal, "_settle_in")
def _(real):
    real()
    reader, writer = os.pipe()
    subprocess.Popen(["cat"], stdin=reader)
    os.dup2(writer, 1)


# Every record is taken for this project's, as if the bus had never been copied.
around("copy.apart", manager, "_ask")(
    lambda real, store, session, *rest: real(
        SimpleNamespace(**vars(store) | {"root": session["cwd"]}) if session["cwd"] != store.root else store,
        session,
        *rest,
    )
)

# The Host stays in the harness's process group, and is killed with it.
around("host.detached", manager.subprocess, "run")(
    lambda real, *args, **named: real(*args, **named | {"start_new_session": False})
)

# States.

changed("state.healthy", host.Host, "status", lambda facts: facts | {"pid": None})
changed("state.exited", choices, "ended", lambda facts: facts | {"state": "failed"})
changed("state.failed", choices, "ended", lambda facts: facts | {"exitCode": facts["exitCode"] and 1})
changed(
    "state.killed", choices, "ended", lambda facts: facts | ({"state": "exited"} if facts["signal"] else {})
)
around("state.closed", choices, "ended")(lambda real, code, name, closing: real(code, name, closing=False))
replaced("state.lost", choices, "failed", lambda _: {})
changed("state.unstarted", choices, "failed", lambda facts: facts | {"state": "running"})
changed("state.busy", choices, "live_state", lambda state: state.replace("busy", "running"))
changed("state.idle", choices, "live_state", lambda state: state.replace("idle", "running"))


@around("host.paused", sockets, "ask")
def _(real, *args):
    try:
        return real(*args)
    except Failure as failure:
        raise sockets.HostGone if failure.reason == "SESSION_NOT_ATTACHED" else failure from None


@around("host.abandoned", clients.Client, "flush")
def _(real, client):
    if client.unsent:
        del client.unsent[: client._connection.send(client.unsent)]


@around("state.no-retry", manager, "status")
def _(real, store, session_id):
    if (session := real(store, session_id))["state"] == "failed":
        manager.open_session(
            store, executables.resolve(store.root, store.record("config.json"), session["agent"])
        )
    return session


@around("inspect.read-only", manager, "inspect")
def _(real, store, session_id, **limits):
    if (result := real(store, session_id, **limits))["session"]["state"] == "failed":
        manager.close(store, session_id)
    return result


# Closing.

changed("close.graceful", choices, "closing_steps", lambda steps: steps[-2:])
around("close.patient", host.Host, "_closing_step")(lambda real, self, step, ms: real(self, step, ms // 1000))
replaced("close.endpoint", sockets, "remove", lambda *_, **__: None)
replaced(
    "close.endpoint",
    sockets,
    "endpoint",
    lambda root, session: f"{os.environ['SOCKETS']}/{record.socket_name(root, session)}",
)
replaced("close.children", terminal.os, "killpg", os.kill)
replaced("close.jobs", family.Family, "gather", lambda _: False)
changed("close.again", manager, "close", lambda session: session | {"state": "exited"})


@around("close.ends", manager, "close")
def _(real, store, session_id, **manner):
    manager.interrupt(store, session_id)
    return manager.status(store, session_id)


@around("close.own-process", manager, "close")
def _(real, store, session_id, **manner):
    if pid := files.load(store, session_id)["pid"]:  # only ever a process that the suite started for this
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    return real(store, session_id, **manner)


# Input.

changed("write.delivered", choices, "keystrokes", lambda keys: keys.replace(b"'", b""))
changed("write.whole", choices, "keystrokes", lambda keys: keys[:4095] + keys[4095:][-1:])
around("write.submit", choices, "keystrokes")(lambda real, text, submit: real(text, True))
around("write.ended", manager, "write")(forgiving)
around("resize.applied", manager, "resize")(
    lambda real, store, session, columns, rows: real(store, session, rows, columns)
)
replaced("interrupt.delivered", manager, "interrupt", manager.close)
replaced("write.pasted", emulator.Emulator, "takes_pastes", False)
around("terminal.answers", terminal.Terminal, "answer")(lambda _, self: self.emulator.answers.clear())


@around("open.listens", typist.Typist, "take")
def _(real, self, keys, key, first=False):
    """The first prompt is typed as soon as the process has been started."""
    return self._terminal.type(keys) if first else real(self, keys, key)


# Output.

changed(
    "read.shown", choices, "read", lambda read: read | {"output": read["output"].encode().decode("latin-1")}
)
changed("read.cursor", choices, "read", lambda read: read | {"nextCursor": max(read["nextCursor"] - 30, 0)})
around("read.bounded", choices, "read")(
    lambda real, kept, cursor, lines, size: real(kept, cursor, lines + 1, size)
)
changed("read.truncation", choices, "read", lambda read: read | {"truncated": False})
changed("read.complete", choices, "read", lambda read: read | {"truncated": True})
replaced("read.after-exit", files, "load_output", lambda *_: None)
replaced("redact.output", redaction, "_PATTERNS", redaction._PATTERNS[1:])
replaced("redact.forms", redaction, "_PATTERNS", redaction._PATTERNS[:-1])
around("redact.split", redaction.Stream, "feed")(lambda real, _, piece: real(redaction.Stream(), piece))

REAL_FEED = redaction.Stream.feed
replaced("redact.cut", redaction.Stream, "feed", lambda _, piece: piece)
changed(
    "redact.cut",
    choices,
    "read",
    lambda read: read | {"output": REAL_FEED(redaction.Stream(), read["output"])},
)

# No fault: an implementation that makes every choice which the documents leave open the other way.


@around("unusual", choices, "read")
def _(real, kept, cursor, lines, size):
    """Whole lines only, skipping to the newest, with cursors that count something else."""
    kept = kept._replace(data=kept.data[: kept.data.rfind(b"\n") + 1])
    start = max((cursor or 0) // 7 - kept.start, 0)
    unread = choices.Kept(kept.start + start, kept.data[start:])
    read = real(unread, None, lines, size)
    lost = read["skippedBytes"] > (cursor or 0) // 7
    return read | {"nextCursor": read["nextCursor"] * 7, "truncated": cursor is not None and lost}


@around("unusual", choices, "keystrokes")
def _(real, text, submit):
    if len(text) > 2000:
        raise Failure("SESSION_WRITE_FAILED", "too long")
    return real(text, submit)


@around("unusual", sockets, "ask")
def _(real, *args):
    """It waits for a slow Host, however long that takes."""
    while True:
        try:
            return real(*args)
        except Failure as failure:
            if failure.reason != "SESSION_NOT_ATTACHED":
                raise
            time.sleep(0.05)


replaced("unusual", choices, "live_state", lambda typed, quiet: "busy" if typed and quiet < 100 else "idle")
replaced("unusual", redaction, "MARK", "***")
changed("unusual", adapters.Activation, "expanded", lambda words: ["--interactive", *words])


def __getattr__(factory):
    name = next((name for name in PLANTS if re.sub("[.-]", "_", name) == factory), None)
    if name is None:
        raise AttributeError(factory)

    def make():
        from busref.harness import Harness

        for plant in PLANTS[name]:
            plant()
        manager.HOST_COMMAND = [sys.executable, "-P", __file__, name]
        return Harness()

    return make


if __name__ == "__main__":
    for plant in PLANTS[sys.argv[1]]:
        plant()
    host.main()
