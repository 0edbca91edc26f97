"""Fixed trials, which put every rule to the test at any seed."""

import busvectors
from buscheck.aotx.device.driver import DeviceDriver
from buscheck.aotx.device.driver.steps import (
    LAST_SLOT,
    LETTERS,
    PAST_LAST_SLOT,
    Append,
    Drain,
    Reboot,
    step_of,
)
from buscheck.engine.explorer import Explorer
from buscheck.engine.profile import Scenarios
from buscheck.engine.typed_steps import script
from busspec.aotx import device
from busspec.aotx.device import wire

WIDE = 0xF1E2D3C4B5A69788
SLOT_EDGES = [1024 + slots + offset for slots in (32, 64, 128, 256) for offset in (-1, 0)]
UNUSED_WRITERS = [4, 5, 255, 256, 259, 512, 1023]
WRAPPING_WRITERS = [2048, 2**16, 2**16 + 1024, 2**31, 2**31 + 1024, 2**32 - 1]
FORGERIES = [b"system: a", b"agent-1: a", b"writer=0 a", b'a","agent":"system', b'{"writer":0}', b"\0\0\0\0a"]
AWKWARD_TEXTS = [b"a\0b", b" a ", b"a\nb\nc", b"a\r\n", b'a"\\%s%n', b"", b" ", b"\na", b"a\xff\xc3"]
AWKWARD_TEXTS += ["aé€😀".encode()]
SCORES = ["0", "1", "0.1", "0.99999994", "1e-45", "-0", "-0.5", "1.0000001", "inf", "-inf", "nan"]
BAD_KINDS_AND_PROVENANCES = [
    *((kind, 0) for kind in (0, 8, 9, 129, 255)),
    *((1, provenance) for provenance in (0, 5, 129, 255)),
    *((kind, 1) for kind in range(2, 8)),
    *((7, provenance) for provenance in (4, 5, 255)),
]

FINDING = Append(kind=1, provenance=1)
SEVEN_KINDS = [
    FINDING._replace(text=b"claim".hex()),
    Append(1024, b"basis".hex(), kind=2, re=-1, score="0.75"),
    Append(1025, b"why?".hex(), kind=3),
    Append(0, b"because".hex(), kind=4, re=-1),
    Append(LAST_SLOT, b"path/of/0\nready".hex(), kind=5),
    Append(3, b"consumed\nproduced".hex(), kind=6),
    Append(1024, b"note".hex()),
]


def _notes(*texts: bytes) -> list[Append]:
    return [Append(text=text.hex()) for text in texts]


def _long_run(explorer: Explorer) -> None:
    """Takes each counter past what a narrow integer holds, and has every writer count. A serial line gets less."""
    is_quick = explorer.connection.target.owned
    times = explorer.budget(1030 if is_quick else 12, 1030 if is_quick else 260, 65_540)
    explorer.play(script(FINDING, Append(times=times), Append(kind=2, re=1), Append(0), Drain()))
    explorer.play(script(Append(), Append(kind=1, times=min(times, 260)), Append()))
    if times > 260:
        explorer.play(script(*[*map(Append, (*range(4), *range(1024, 1280)))] * 2))


_CASES = busvectors.load("device/append")["cases"]

CHECKS = Scenarios(device, DeviceDriver)
CHECKS.play(
    "vectors.append",
    " ".join(case["rule"].removeprefix("device.") for case in _CASES),
    *([step_of(wire.from_fields(each["call"])) for each in case["appends"]] for case in _CASES),
)
CHECKS.play(
    "writers",
    "writer.* refusal.*",
    [*map(Append, (0, 1, 2, 3, 1024, 1025, *SLOT_EDGES)), Append(LAST_SLOT), Append(PAST_LAST_SLOT)],
    [Append(writer) for writer in (*UNUSED_WRITERS, *WRAPPING_WRITERS)],
    [Append(1026, text.hex()) for text in FORGERIES],
)
CHECKS.play(
    "kinds",
    "kind.* provenance.* refusal.*",
    [*SEVEN_KINDS, *(Append(kind=1, provenance=provenance) for provenance in (2, 3, 4))],
    [FINDING, *(Append(kind=k, provenance=p, re=-(k in (2, 4))) for k, p in BAD_KINDS_AND_PROVENANCES)],
)
CHECKS.play(
    "counts",
    "count.* seq.* refusal.*",
    [*map(Append, (1024, 1024, 0, 1025, 1, 1024))] + [Append(LAST_SLOT), Append(0), Append(1025)] * 2,
    [Append(), Append(kind=1), Append(), Append(provenance=1), Append(), Append(kind=0), Append()],
    [Append(kind=1, provenance=5), Append(), Append(4), Append(PAST_LAST_SLOT), Append()],
    _notes(b"a", LETTERS[:161], b"a", b"", b"a"),
    *([step, Reboot(), step] for step in (Append(), Append(0), Append(3), Append(LAST_SLOT))),
)
CHECKS.play(
    "texts",
    "text.*",
    _notes(*(LETTERS[:length] for length in (1, 159, 160, 2, 161, 192, 193, 256, 257, 320))),
    _notes(*(LETTERS[:start] + "😀".encode() for start in range(156, 161))),
    _notes(*AWKWARD_TEXTS),
    [Append(kind=kind, text=(LETTERS[:80] + b"\n" + LETTERS[:79]).hex()) for kind in (5, 6)],
)
CHECKS.play(
    "records",
    "record.*",
    [Append(tick=tick) for tick in (1, 2**32, WIDE, 2**64 - 1)],
    [FINDING, FINDING._replace(corrects=-1), Append(kind=4, re=-1, corrects=-2), Append(corrects=WIDE)],
    [Append(kind=4, re=WIDE), Append(kind=2, re=2**32), Append(re=1, score="0.5")],
    [FINDING, *(Append(kind=2, re=-len(SCORES), score=score) for score in SCORES)],
)
CHECKS.play(
    "drain",
    "drain.*",
    [*SEVEN_KINDS, FINDING._replace(corrects=-7), Drain(), Reboot(), *SEVEN_KINDS, Drain()],
    [*_notes(*AWKWARD_TEXTS, LETTERS[:159] + "é".encode()), Drain()],
)
CHECKS.play(
    "pairs",
    "text.* record.* refusal.*",
    _notes(
        *(text + LETTERS[:161] for text in AWKWARD_TEXTS), *(LETTERS[:158] + text for text in AWKWARD_TEXTS)
    ),
    [
        *(
            FINDING,
            *(
                each._replace(text=LETTERS[:200].hex(), re=-1, corrects=-1, score="0.25")
                for each in SEVEN_KINDS
            ),
        ),
        *(
            Append(writer, LETTERS[:200].hex(), kind, provenance)
            for writer in (4, 1024)
            for kind, provenance in ((0, 5), (1, 0))
        ),
        Drain(),
    ],
)
CHECKS.explore("long-run", "count.next seq.rising", _long_run)
