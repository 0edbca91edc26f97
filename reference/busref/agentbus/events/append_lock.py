"""The journal's lock: a file that holds its writer's pid, and that nobody waits long for."""

import os

from busref.agentbus import locks
from busref.agentbus.events import choices
from busref.agentbus.store import Store, host_name, system_clock
from busspec.agentbus.events import layout, locking
from busspec.agentbus.queue.locks import Owner
from busspec.agentbus.records import Record

GIVE_UP_SECONDS = 5


class AppendLock(locks.Lock):
    mode = layout.MODE

    def __init__(self, store: Store) -> None:
        super().__init__(store, layout.LOCK, locking.STALE_MS)

    @property
    def owner_file(self) -> str:
        return self.path

    def signature(self) -> bytes:
        return b"%d\n" % os.getpid()

    def record_in(self, data: bytes | None) -> Record | None:
        return locking.owner_in(data, host_name())

    def now(self) -> int:
        return system_clock()

    def is_abandoned(self, owner: Owner, age_ms: int) -> bool:
        return choices.abandoned(None if owner is Owner.UNKNOWN else not owner.is_gone, abs(age_ms))

    def gives_up(self, waited_seconds: float) -> bool:
        # Judging by the lock's age, a stuck writer delays one event and not each of them.
        dated = self.dated()
        is_stuck = dated is not None and abs(self.now() - dated) > locking.PATIENCE_MS + 100
        return is_stuck or waited_seconds > GIVE_UP_SECONDS
