"""A device bus that threads can share."""

import threading
import time

from busref.aotx.device import choices
from busspec.aotx.device.admission import objections
from busspec.aotx.device.state import Call
from busspec.aotx.messages import MAX_SLOTS
from busspec.aotx.records import Record, pack_record
from busspec.refusal import Refused

__all__ = ["RING_RECORDS", "Bus"]

RING_RECORDS = 65536


class Bus:
    def __init__(self, slots: int = MAX_SLOTS) -> None:
        self.state = choices.Memory(slots, boot=1)
        self._ring: dict[int, Record] = {}
        self._lock = threading.Lock()

    def reboot(self) -> None:
        with self._lock:
            self.state = choices.reboot(self.state)
            self._ring.clear()

    def append(self, call: Call) -> int:
        """The record sequence. Raises `Refused`."""
        with self._lock:
            self.state, record = choices.append(self.state, call)
            if record is None:
                raise Refused(
                    next(iter(objections(call, self.state.slots))),
                    f"writer {call.writer} cannot append kind {call.kind} with provenance {call.provenance}",
                )
            self._ring[record.seq] = record._replace(timer=time.monotonic_ns())
            self._ring.pop(record.seq - RING_RECORDS, None)
            return record.seq

    def read(self, seq: int) -> bytes | None:
        """A record's 256 bytes, if the ring still holds it."""
        record = self._ring.get(seq)
        return None if record is None else pack_record(record)
