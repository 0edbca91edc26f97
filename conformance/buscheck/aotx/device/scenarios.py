"""Fixed trials, which put every rule to the test at any seed."""

import busvectors
from buscheck.aotx.device.steps import (
    DRAIN,
    LAST_SLOT,
    LETTERS,
    PAST_LAST_SLOT,
    REBOOT,
    append,
    batch,
    finding,
    step_of,
)
from buscheck.engine.outcome import Step
from busspec.aotx.device import wire

Trials = list[list[Step]]

CASES = busvectors.load("device/append")["cases"]

WIDE = 0xF1E2D3C4B5A69788
SLOT_EDGES = [1024 + slots + offset for slots in (32, 64, 128, 256) for offset in (-1, 0)]
UNUSED_WRITERS = [4, 5, 255, 256, 259, 512, 1023]
WRAPPING_WRITERS = [2048, 2**16, 2**16 + 1024, 2**31, 2**31 + 1024, 2**32 - 1]
FORGERIES = [b"system: a", b"agent-1: a", b"writer=0 a", b'a","agent":"system', b'{"writer":0}', b"\0\0\0\0a"]
AWKWARD_TEXTS = [
    b"a\0b",
    b" a ",
    b"a\nb\nc",
    b"a\r\n",
    b'a"\\%s%n',
    b"",
    b" ",
    b"\na",
    b"a\xff\xc3",
    "aé€😀".encode(),
]
SCORES = ["0", "1", "0.1", "0.99999994", "1e-45", "-0", "-0.5", "1.0000001", "inf", "-inf", "nan"]

WRITERS: Trials = [
    [*map(append, (0, 1, 2, 3, 1024, 1025, *SLOT_EDGES)), append(LAST_SLOT), append(PAST_LAST_SLOT)],
    [append(writer) for writer in (*UNUSED_WRITERS, *WRAPPING_WRITERS)],
    [append(1026, text) for text in FORGERIES],
]

SEVEN_KINDS = [
    finding(text=b"claim"),
    append(kind=2, text=b"basis", re=-1, score="0.75"),
    append(1025, b"why?", kind=3),
    append(0, b"because", kind=4, re=-1),
    append(LAST_SLOT, b"path/of/0\nready", kind=5),
    append(3, b"consumed\nproduced", kind=6),
    append(text=b"note"),
]

KINDS: Trials = [
    [*SEVEN_KINDS, *(append(kind=kind) for kind in (0, 8, 9, 129, 255))],
    [finding(provenance=provenance) for provenance in (1, 2, 3, 4, 0, 5, 129, 255)],
    [finding(), *(append(kind=kind, provenance=1, re=-(kind in (2, 4))) for kind in range(2, 8))],
    [append(provenance=provenance) for provenance in (4, 5, 255)],
]

COUNTS: Trials = [
    [append(writer) for writer in (1024, 1024, 0, 1025, 1, 1024, LAST_SLOT, 0, 1025, LAST_SLOT)],
    [append(), finding(provenance=0), append(), append(provenance=1), append(), append(kind=0), append()],
    [finding(provenance=5), append(), append(4), append(PAST_LAST_SLOT), append()],
    [append(), append(text=LETTERS[:161]), append(), append(text=b""), append()],
    *([append(writer), REBOOT, append(writer)] for writer in (1024, 0, 3, LAST_SLOT)),
]

TEXTS: Trials = [
    [append(text=LETTERS[:length]) for length in (1, 159, 160, 2, 161, 192, 193, 256, 257, 320)],
    [append(text=LETTERS[:start] + "😀".encode()) for start in range(156, 161)],
    [append(text=text) for text in AWKWARD_TEXTS],
    [append(kind=kind, text=LETTERS[:80] + b"\n" + LETTERS[:79]) for kind in (5, 6)],
]

RECORDS: Trials = [
    [append(tick=tick) for tick in (1, 2**32, WIDE, 2**64 - 1)],
    [finding(), finding(text=b"b", corrects=-1), append(kind=4, re=-1, corrects=-2), append(corrects=WIDE)],
    [append(kind=4, re=WIDE), append(kind=2, re=2**32), append(re=1, score="0.5")],
    [finding(), *(append(kind=2, re=-len(SCORES), score=score) for score in SCORES)],
]

END_TO_END: Trials = [
    [*SEVEN_KINDS, finding(corrects=-7), DRAIN, REBOOT, *SEVEN_KINDS, DRAIN],
    [*(append(text=text) for text in (*AWKWARD_TEXTS, LETTERS[:159] + "é".encode())), DRAIN],
]

BATCHES: Trials = [
    [batch([1024], 2)],
    [batch([4], 2)],
    [append(), batch([1024], 256), append()],
    [batch([0, 1024, LAST_SLOT, 4, PAST_LAST_SLOT], 256, kind=1, provenance=2), append(0), DRAIN],
]


def long_run(times: int) -> list[Step]:
    """Takes a count and the record sequence past what a narrow integer holds."""
    return [append(times=times)]


def vectors() -> Trials:
    return [[step_of(wire.from_fields(each["call"])) for each in case["appends"]] for case in CASES]
