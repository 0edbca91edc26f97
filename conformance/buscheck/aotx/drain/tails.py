"""A drain starts on a boot whose last segment ends in something that is no whole frame.

A kill leaves only the start of the next frame. A power cut or a lost block can leave anything.
"""

from collections.abc import Callable

import google_crc32c

from buscheck.aotx.drain.succession import Succession
from buscheck.aotx.drain.watch import Watch
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, Model, NotApplicable
from busspec.aotx import drain
from busspec.aotx.drain import journal
from busspec.aotx.records import pack_frame

TAILS: dict[str, tuple[str, Callable[[bytes], bytes]]] = {
    "other": ("half the frame of another block", lambda frame: _spoilt(frame, 4)[: len(frame) // 2]),
    "zeros": ("a page of zeros", lambda frame: bytes(4096)),
    "garbled": (
        "half the next frame, with a wrong byte",
        lambda frame: _spoilt(frame[: len(frame) // 2], -1),
    ),
    "checksum": ("the next frame, with a wrong checksum", lambda frame: _spoilt(frame, 4)),
    "block": ("the next frame, with a wrong byte in its block", lambda frame: _spoilt(frame, -1)),
    "header": ("the first 3 bytes of the next frame", lambda frame: frame[:3]),
    "stray": ("3 stray bytes", lambda frame: b"\xff" * 3),
}
"""Each is made from the frame of the block that comes next."""


def _spoilt(data: bytes, at: int) -> bytes:
    changed = bytearray(data)
    changed[at] ^= 0xFF
    return bytes(changed)


class Tails(Model):
    name = "drain.tails"

    def start(self) -> None:
        super().start()
        Watch(self.trial, self.trial.say).tell_target()

    def apply(self, step: Step) -> None:
        if step["op"] != "tail" or step["of"] not in TAILS:
            raise NotApplicable
        words, make = TAILS[step["of"]]
        self.trial.say(
            f"a drain stores block 1, the segment is left ending in {words}, and another takes over"
        )
        boot = Succession(self.trial, 3, 1)
        if not boot.run("first drain", [boot.take(1)], drain.ANSWERS) or boot.stored() != [1]:
            raise Derailed  # other checks say what is wrong with this drain
        with open([path for path in boot.segments() if path.stat().st_size][-1], "ab") as segment:
            segment.write(make(pack_frame(boot.blocks[2], google_crc32c.value)))
        boot.run("next drain", [boot.take(2), boot.take(3)], journal.ANY_TAIL)
        boot.holds(journal.ANY_TAIL, boot.stored())


def play(explorer: Explorer) -> None:
    # On a real ring, each run is a new process.
    is_slow = "ring" in explorer.connection.hello.capabilities
    for tail in list(TAILS)[: explorer.budget(2, None, None) if is_slow else None]:
        explorer.play([{"op": "tail", "of": tail}])
