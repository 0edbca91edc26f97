"""`--aotx-drain CMD`: a harness for any program with the command line of aotx's drain."""

import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from buscheck.aotx.drain.driver.producer import Producer
from buscheck.errors import UsageError
from buscheck.targets.base import Link, Target, command_words
from buscheck.targets.process import Flooded, Process, ending
from buscheck.targets.replies import Json
from busspec import harness
from busspec.aotx.drain.report import REPORT
from busspec.aotx.drain.ring import Preamble
from busspec.aotx.records import LAYOUT

_REPORT_LINES = [
    re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[0-9]{1,20})", line)) for line in REPORT.splitlines()
]


class DrainCommand(Target):
    def __init__(self, value: str, options: Mapping[str, str]) -> None:
        super().__init__(value, options)
        self.words = command_words(value)
        self.has_taken_a_block = False
        self.holds_its_cursor = False
        """Learnt once, so that a drain that never moves its cursor is not waited for at every block."""
        self.last_block_passed = 0
        """By the cursor of the ring that was closed last. A killed drain's ring goes with its link."""
        self.newest_ring: Producer | None = None
        if sys.platform != "linux":
            raise UsageError("--aotx-drain needs Linux, since the ring is a memfd")

    def connect(self, prefix: Sequence[str] = ()) -> Link:
        return RingLink(self, prefix)


class RingLink(Link):
    """The ring outlives a drain, so one that starts on the same boot takes over where the last one ended."""

    def __init__(self, target: DrainCommand, prefix: Sequence[str]) -> None:
        super().__init__()
        self._target, self._prefix = target, prefix
        self._root = ""
        self._ring: Producer | None = None
        self._opening: Json = {}
        self.process: Process | None = None

    def exchange(self, request: Json, timeout: float) -> Json:
        verbs = {"drain.start": self._start, "drain.take": self._take, "drain.stop": self._stop}
        reply: Json = {"ok": False, "error": harness.UNSUPPORTED}
        try:
            if request["op"] == "hello":
                name = self._target.value
                reply = {"name": name, "version": "", "profiles": ["drain"], "capabilities": ["ring"]}
            elif request["op"] == "open":
                self.close()
                self._root, reply = request["root"], {}
            elif request["op"] in verbs:
                reply = verbs[request["op"]](request, timeout)
        except TimeoutError:
            raise self.trouble(f"neither took its blocks nor exited in {timeout:g} s") from None
        except Flooded:
            raise self.trouble("flooded its standard output") from None
        return {"id": request["id"], "ok": True, **reply}

    def _start(self, request: Json, timeout: float) -> Json:
        self._end_process()
        preamble = Preamble(int(request["boot"], 16), request["ring_bytes"])
        if self._ring is None or self._ring.preamble != preamble or "layout" in request:
            self.close()
            self._ring = Producer(preamble, request.get("layout", LAYOUT))
        self._target.newest_ring = self._ring
        self._ring.set_closed(False)
        self._opening = request
        if not request.get("late"):
            self._spawn()
        return {}

    def _spawn(self) -> Process:
        if self.process is None:
            assert self._ring is not None
            descriptor = self._ring.descriptor
            words = [
                *self._prefix,
                *self._target.words,
                "--ring-fd",
                str(descriptor),
                "--journal",
                self._root,
            ]
            words += ["--derive", self._opening["derive"]] if "derive" in self._opening else []
            environment = self._target.environment() | {"TZ": self._opening["tz"]}
            self.process = Process(words, environment, pass_fds=[descriptor])
        return self.process

    def _take(self, request: Json, timeout: float) -> Json:
        ring = self._ring
        assert ring is not None
        for block in map(bytes.fromhex, request["blocks"]):
            if not ring.has_room(block):
                if self._target.holds_its_cursor:
                    return {"ok": False, "error": harness.UNSUPPORTED}
                if not self._wait(lambda: ring.has_room(block), timeout):  # noqa: B023 - called at once
                    return self._ended()
            ring.publish(block)
        if self.process and not request.get("last") and not self._target.holds_its_cursor:
            try:
                if not self._wait(lambda: ring.cursor >= ring.head, timeout):
                    return self._ended()
            except TimeoutError:
                self._find_out_why(timeout)
                return {"ok": False, "error": harness.UNSUPPORTED}
            self._target.has_taken_a_block = True
        return {"behind": ring.head - ring.cursor}

    def _find_out_why(self, timeout: float) -> None:
        """A cursor that is still behind after a clean exit is a fault. Anything else may be a slow machine."""
        assert self._ring is not None
        self._ring.set_closed(True)
        if self._spawn().finish(timeout) != 0 or self._ring.cursor >= self._ring.head:
            raise TimeoutError
        self._target.holds_its_cursor = self._target.has_taken_a_block = True

    def _wait(self, done: Callable[[], bool], timeout: float) -> bool:
        """False if the drain ends first."""
        process, started = self._spawn(), time.monotonic()
        while not done():
            waited = time.monotonic() - started
            if waited > timeout:
                raise TimeoutError
            with suppress(TimeoutError):
                if not process.pump(done, min(0.001 + waited / 8, 0.05)):
                    if process.has_ended():
                        return done()
                    time.sleep(0.001)  # it has closed its output
            process.output.clear()
        return True

    def _stop(self, request: Json, timeout: float) -> Json:
        ring = self._ring
        assert ring is not None
        if request.get("signal") and ring.cursor >= ring.head:
            self._spawn().terminate()
        else:
            ring.set_closed(True)
        self._spawn().finish(timeout)
        reply = {"behind": ring.head - ring.cursor, "untouched": ring.is_untouched()}
        counters = {
            name: int(count)
            for pattern in _REPORT_LINES
            for match in pattern.finditer(self.log())
            for name, count in match.groupdict().items()
        }
        self._target.has_taken_a_block |= ring.cursor > 0
        return reply | self._ended() | ({"counters": counters} if counters else {})

    def _ended(self) -> Json:
        status = self._spawn().close()
        if not self._target.has_taken_a_block and self.last_request["op"] == "drain.take":
            # More likely the wrong command than a drain with a fault.
            raise self.trouble(f"{ending(status)} before it took any block")
        return {"exit": status, "log": self.log()[-400:]}

    def log(self) -> str:
        return self.process.log.decode(errors="replace") if self.process else ""

    def _end_process(self) -> None:
        process, self.process = self.process, None
        if process:
            process.kill()

    def close(self) -> None:
        self._end_process()
        ring, self._ring = self._ring, None
        if ring:
            self._target.last_block_passed = ring.last_block_passed
            if self._target.newest_ring is ring:
                self._target.newest_ring = None
            ring.close()
