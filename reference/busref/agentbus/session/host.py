"""The Session Host: a detached process that owns one agent and answers Managers until the agent ends.

It is handed its listening socket, and reads its orders as JSON on standard input.
"""

import json
import os
import select
import signal
import socket
import sys
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from busref.agentbus.repository import Repository
from busref.agentbus.session import choices, files, sockets
from busref.agentbus.session.clients import Client
from busref.agentbus.session.terminal import Terminal
from busref.agentbus.session.typist import Typist
from busref.agentbus.store import Store
from busspec.agentbus import envelope, instants
from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.session import lifecycle, output, protocol, record
from busspec.refusal import Refused

UPKEEP_SECONDS = 1.0
MAX_CLIENTS = 64


class Watcher(NamedTuple):
    """A `status` whose reply waits for news of a text."""

    client: Client
    request_id: object
    key: str
    until: float


class Host:
    def __init__(self, store: Store, session: Record, terminal: Terminal, listener: socket.socket) -> None:
        self.store, self.session, self.terminal, self.listener = store, session, terminal, listener
        self.clients: list[Client] = []
        self.closers: list[tuple[Client, object]] = []
        self.closing: deque[tuple[str, int]] | None = None
        self.next_step_at = self.upkeep_at = 0.0
        self.active_at, self.typed_to = store.now(), False
        self.typist = Typist(terminal)
        self.watchers: list[Watcher] = []

    def serve(self, signals: int) -> None:
        while not self.terminal.has_ended():
            printed_at = self.terminal.printed_at
            self._turn(signals)
            self.typist.work()
            if self.terminal.printed_at != printed_at:
                self.active_at = self.store.now()
            self._tell_watchers()
            if self.closing and time.monotonic() >= self.next_step_at:
                self._closing_step(*self.closing.popleft())
            if time.monotonic() >= self.upkeep_at:
                self._upkeep()

    def _turn(self, signals: int) -> None:
        terminal = self.terminal.descriptor
        readers = [signals, terminal, *(client.fileno() for client in self.clients)]
        readers += [self.listener.fileno()] if len(self.clients) < MAX_CLIENTS else []
        writers = [client.fileno() for client in self.clients if client.unsent]
        writers += [terminal] if self.terminal.waiting else []
        alarms = [self.upkeep_at, self.typist.wake_at, *(watcher.until for watcher in self.watchers)]
        wake_at = min(
            each for each in (*alarms, self.next_step_at if self.closing else None) if each is not None
        )
        readable, writable, _ = select.select(readers, writers, [], max(wake_at - time.monotonic(), 0))
        if signals in readable and set(os.read(signals, 256)) - {signal.SIGCHLD}:
            self.close({})
        if terminal in writable:
            self.terminal.send()
        if terminal in readable:
            self.terminal.receive()
        for client in self.clients:
            for request in client.requests() if client.fileno() in readable else ():
                self._answer(client, request)
            client.flush()
        self.clients = [client for client in self.clients if client.is_open]
        if self.listener.fileno() in readable:
            self.clients.append(Client(self.listener.accept()[0]))

    def _answer(self, client: Client, request: Record) -> None:
        try:
            result = self._perform(request)
            if request["op"] == "status" and (key := request.get("once")):
                seconds = min(request.get("timeoutMs", 0), protocol.LONGEST_WAIT_MS) / 1000
                self.watchers.append(Watcher(client, request.get("id"), str(key), time.monotonic() + seconds))
                return
        except (Refused, LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            refusal = error if isinstance(error, Refused) else _bad_request(repr(error))
            client.reply({"id": request.get("id"), "ok": False, "error": envelope.error(refusal)})
            return
        if request["op"] == "close":
            self.closers.append((client, request.get("id")))
        else:
            client.reply({"id": request.get("id"), "ok": True, "result": self.status() | result})

    def _tell_watchers(self) -> None:
        watchers, self.watchers = self.watchers, []
        for watcher in watchers:
            waits = protocol.fate(status := self.status(), watcher.key) == protocol.WAITING
            if waits and time.monotonic() < watcher.until:
                self.watchers.append(watcher)
            else:
                watcher.client.reply({"id": watcher.request_id, "ok": True, "result": status})

    def _perform(self, request: Record) -> Record:
        match request.get("op"):
            case "status":
                pass
            case "read":
                lines = request.get("maxLines", output.DEFAULT_LINES)
                size = request.get("maxBytes", output.MAX_BYTES)
                return choices.read(self.terminal.kept, request.get("cursor"), lines, size) | {
                    "redacted": True
                }
            case "write":
                self.write(request)
            case "resize":
                self.terminal.resize(request["cols"], request["rows"])
            case "interrupt":
                self.typist.drop("the Session was interrupted before the agent had read it")
                self.terminal.interrupt()
            case "close":
                self.close(request)
            case unknown:
                raise _bad_request(f"there is no operation {unknown!r}")
        return {}

    def status(self) -> Record:
        if self.session["state"] in record.ENDED:
            return record.public(self.session)
        kept, loss = self.terminal.kept, self.typist.last_loss
        return record.public(self.session) | {
            "state": choices.live_state(self.typed_to, self.store.now() - self.active_at),
            "lastActivityAt": instants.iso(self.active_at),
            "error": loss and f"input was lost: {loss}",
            "outputCursor": kept.start + len(kept.data),
            "bufferedBytes": len(kept.data),
            "closing": self.closing is not None,
            "cols": self.terminal.emulator.columns,
            "rows": self.terminal.emulator.rows,
            **self._undelivered(),
        }

    def _undelivered(self) -> Record:
        return {"undelivered": texts} if (texts := self.typist.undelivered()) else {}

    def write(self, request: Record) -> None:
        if self.closing is not None or self.terminal.has_ended():
            raise Failure("SESSION_NOT_HEALTHY", "the Session is ending", recoverable=True)
        if not isinstance(key := request.get("once"), str | None):
            raise _bad_request("`once` is not a string")
        self.typist.take(choices.keystrokes(request["input"], request.get("submit", True)), key)
        self.active_at, self.typed_to = self.store.now(), True

    def close(self, request: Record) -> None:
        if self.closing is None and not self.terminal.has_ended():
            timeout_ms = request.get("timeoutMs", lifecycle.DEFAULT_CLOSE_MS)
            self.closing = deque(choices.closing_steps(request.get("graceful", True), timeout_ms))
            self.typist.drop("the Session was closed before the agent had read it")
            self.terminal.note_family()

    def _closing_step(self, step: str, wait_ms: int) -> None:
        if step == "Ctrl-C":
            self.terminal.interrupt()
        else:
            self.terminal.signal(signal.Signals[step])
        self.next_step_at = time.monotonic() + wait_ms / 1000

    def _upkeep(self) -> None:
        self.upkeep_at = time.monotonic() + UPKEEP_SECONDS
        if self._is_disowned():
            self.close({})
        elif not os.path.lexists(self.session["endpoint"]):  # a cleaner of temporary files took it
            with suppress(OSError):
                self.listener, former = sockets.listen(self.session["endpoint"]), self.listener
                former.close()

    def _is_disowned(self) -> bool:
        """Whether the record is gone, or says that this Host is: nobody could ever reach the agent again."""
        path = record.path(self.session["id"])
        return not self.store.exists(path) or (self.store.record(path) or {}).get("state") in record.ENDED

    def finish(self) -> None:
        closing = self.closing is not None
        self.session |= choices.ended(*self.terminal.finish(), closing=closing)
        self.typist.drop("the agent ended before it had read it")
        self.session |= self._undelivered()
        self.session["lastActivityAt"] = instants.iso(self.store.now())
        if not self._is_disowned():
            with suppress(OSError):
                files.save_output(self.store, self.session["id"], self.terminal.kept)
            # The record goes last, so that nothing changes in the bus once a Session is seen to have ended.
            files.note(self.store, "CLOSED" if closing else self.session["state"].upper(), self.session)
            with suppress(OSError):
                files.save(self.store, self.session)
        sockets.remove(self.session, as_host=True)
        self._tell_watchers()
        for client, request_id in self.closers:
            client.reply({"id": request_id, "ok": True, "result": self.status()})


def _bad_request(why: str) -> Failure:
    return Failure("SESSION_RUNTIME_ERROR", f"the Host cannot use this request: {why}")


def _signal_pipe() -> int:
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    return signals


def main() -> None:
    orders = json.load(sys.stdin.buffer)
    if os.fork():  # the Manager waits for this parent, and so is left with no child
        os._exit(0)
    os.chdir("/")
    store, session = Store(Repository(*orders["repository"])), orders["session"]
    # A fresh descriptor is a low one, as `select` needs.
    with socket.socket(fileno=orders["listener"]) as inherited:
        listener = inherited.dup()
    signals = _signal_pipe()
    try:
        terminal = Terminal(orders["argv"], store.root, orders["environment"])
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        files.save(store, session | choices.failed(f"{session['command']} could not be started: {why}"))
        sockets.remove(session, as_host=True)
        return
    host = Host(store, session, terminal, listener)
    try:
        session |= {"state": record.RUNNING, "pid": terminal.pid, "hostPid": os.getpid()}
        files.note(store, "STARTED", session, orders["taskId"])
        files.save(store, session)
        if orders["typed"]:
            host.typist.take(choices.keystrokes(orders["typed"], submit=True), orders["once"], first=True)
            host.typed_to = True
        else:
            host.typist.remember(orders["once"])
        host.serve(signals)
    finally:
        host.finish()


if __name__ == "__main__":
    main()
    os._exit(0)  # nothing is left open, and taking the interpreter down is a tenth of a short Session's cost
