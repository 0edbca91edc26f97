"""The `device` verbs of the harness."""

from concurrent.futures import ThreadPoolExecutor

from busref.aotx.device.bus import Bus
from busref.harness import Json, Setting
from busspec.aotx.device import batch, wire
from busspec.aotx.device.state import Call
from busspec.refusal import Refused

BATCH_LIMIT = 64


class Verbs:
    def __init__(self, setting: Setting) -> None:
        self._bus = Bus()

    def describe(self, request: Json) -> Json:
        return {"slots": self._bus.state.slots, "batch": BATCH_LIMIT}

    def reboot(self, request: Json) -> Json:
        self._bus.reboot()
        return {}

    def append(self, request: Json) -> Json:
        return {"seq": wire.hex64(self._bus.append(wire.from_fields(request)))}

    def read(self, request: Json) -> Json:
        record = self._bus.read(int(request["seq"], 16))
        if record is None:
            raise Refused(wire.NOT_HELD, f"the ring does not hold record {request['seq']}")
        return {"record": record.hex()}

    def refusals(self, request: Json) -> Json:
        return {"refusals": wire.hex64(self._bus.state.refusals)}

    def batch(self, request: Json) -> Json:
        digits, count = request["writers"], request["count"]
        if not digits or not 1 <= count <= BATCH_LIMIT:
            raise ValueError(f"a batch needs writers, and a count from 1 to {BATCH_LIMIT}")
        writers = wire.from_digits(digits, 8)
        calls = batch.calls(wire.from_fields({**request, "writer": 0}), writers, count)
        with ThreadPoolExecutor(count) as threads:
            return {"seqs": "".join(map(wire.hex64, threads.map(self._seq_or_zero, calls)))}

    def _seq_or_zero(self, call: Call) -> int:
        try:
            return self._bus.append(call)
        except Refused:
            return 0
