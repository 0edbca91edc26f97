"""The `drain` verbs of `busref harness`."""

from dataclasses import asdict

from busref.aotx.drain.clock import system_clock
from busref.aotx.drain.drain import Drain
from busref.harness import Json, Setting
from busspec.aotx.drain import selections
from busspec.aotx.drain.envelope import Instant


class Verbs:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._drain: Drain | None = None

    def start(self, request: Json) -> Json:
        self.release_all()
        selected = selections.parse(request.get("derive"))
        self._drain = Drain(self._setting.root, int(request["boot"], 16), selected, self._now)
        return {}

    def take(self, request: Json) -> Json:
        for block in request["blocks"]:
            self._running().take(bytes.fromhex(block))
        return {}

    def stop(self, request: Json) -> Json:
        counters = self._running().counters
        self.release_all()
        return {"counters": asdict(counters)}

    def release_all(self) -> None:
        drain, self._drain = self._drain, None
        if drain:
            drain.close()

    def _running(self) -> Drain:
        if self._drain is None:
            raise RuntimeError("no drain has been started")
        return self._drain

    def _now(self) -> Instant:
        clock = self._setting.clock
        return Instant(int(clock["wall_ns"]), clock["utc_offset_s"]) if "wall_ns" in clock else system_clock()
