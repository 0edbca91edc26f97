"""An event is due while another writer has the append lock, and that writer is dead or about to finish."""

import os
import threading
import time

from buscheck.agentbus import leftovers, workspace
from buscheck.agentbus.events.stepped import SEND
from buscheck.agentbus.fake_agent import eventually
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, Model, NotApplicable
from busspec.agentbus.events import journal
from busspec.agentbus.events.record import sound_events
from busspec.agentbus.queue import layout

RULES = [journal.ORPHANED, journal.AWAITED]
TRIALS: list[list[Step]] = [[{"op": "orphan"}], [{"op": "hold"}]]

HOLD_SECONDS = 0.1
"""From when the message is in the inbox, and so its event is due."""
BACKGROUND_SECONDS = 3
"""The documents do not say that an event is written before the operation answers."""
ATTEMPTS = 3


class Contention(Model):
    name = "events.contention"

    def start(self) -> None:
        repository = workspace.new_repository(self.trial.root / "repo")
        self._bus = repository / layout.BUS
        self._lock = self._bus / journal.LOCK
        self.trial.open(root=str(repository))

    def apply(self, step: Step) -> None:
        if step["op"] not in ("orphan", "hold"):
            raise NotApplicable
        self.trial.say("send a message;")
        before = self._events()
        self.trial.call(SEND.op, SEND.fields, patience=SEND.patience)
        if not self._has_more_than(before):
            self.trial.skip("a send appends no event, even with no lock in its way", *RULES)
            raise Derailed
        self._orphan() if step["op"] == "orphan" else self._hold()

    def _orphan(self) -> None:
        self.trial.say("a process died with the append lock 5 s ago; send another")
        self._take_lock(leftovers.NO_SUCH_PID)
        os.utime(self._lock, (time.time() - 5,) * 2)
        before = self._events()
        self._send()
        self.trial.check(journal.ORPHANED, self._has_more_than(before), "its event", "none")
        self._lock.unlink(missing_ok=True)

    def _hold(self) -> None:
        self.trial.say("take the append lock, send another, and release the lock a moment later")
        for _ in range(ATTEMPTS):
            before, held_ms = self._send_under_lock()
            told = self._has_more_than(before)
            # A loaded machine may keep the lock for so long that the writer was right to give up.
            if told or held_ms <= journal.BRIEF_MS:
                observed = f"none, though the lock was held for under {journal.BRIEF_MS} ms"
                self.trial.check(journal.AWAITED, told, "its event", observed)
                return
        self.trial.skip("the machine or the target is too slow for a brief lock", journal.AWAITED)

    def _send_under_lock(self) -> tuple[int, float]:
        """How many events there were, and the longest that the lock can have been held."""
        inbox = self._bus / layout.folder(str(SEND.fields["to"]), layout.NEW)
        waiting, answered = set(inbox.glob("*")), threading.Event()
        times = [time.monotonic()]

        def release() -> None:
            eventually(lambda: answered.is_set() or set(inbox.glob("*")) != waiting, journal.BRIEF_MS / 1000)
            time.sleep(HOLD_SECONDS)
            self._lock.unlink(missing_ok=True)
            times.append(time.monotonic())

        self._take_lock(os.getpid())
        before, holder = self._events(), threading.Thread(target=release)
        holder.start()
        try:
            self._send()
        finally:
            answered.set()
            holder.join()
        return before, (times[1] - times[0]) * 1000

    def _take_lock(self, pid: int) -> None:
        # A writer in the background may not have released its own yet.
        eventually(lambda: not self._lock.exists(), BACKGROUND_SECONDS)
        self._lock.write_text(f"{pid}\n")

    def _send(self) -> None:
        """Whether it may fail under a lock is for another rule."""
        self.trial.call(SEND.op, SEND.fields, patience=SEND.patience, may_break=True)

    def _events(self) -> int:
        path = self._bus / journal.JOURNAL
        return len(sound_events(path.read_bytes())) if path.is_file() else 0

    def _has_more_than(self, events: int) -> bool:
        return eventually(lambda: self._events() > events, BACKGROUND_SECONDS)
