"""Many threads at once.

An append takes its writer's next count, and the next record sequence. Each step is atomic but the pair need
not be, so of two messages from one writer the one with the higher count may have the lower sequence. Any
order of those steps is legal. What every order has in common is below.
"""

from collections.abc import Sequence

from busspec.aotx.device.append import FORMAT, SCHEMA, Call
from busspec.rules import must

MAX_WRITERS = 8

BATCH_RECORDS = must(
    "device.batch.records",
    "Appends made at once each get a record and a sequence of their own, as they would alone.",
    f"{FORMAT}: the record",
)
BATCH_COUNTS = must(
    "device.batch.counts",
    "Appends made at once by one writer take its next counts, each once, in any order.",
    f"{SCHEMA}: sequence numbers",
)
BATCH_REFUSALS = must(
    "device.batch.refusals",
    "Refusals made at once each raise a counter.",
    f"{SCHEMA}: the writer identity",
)


def calls(first: Call, writers: Sequence[int], count: int) -> list[Call]:
    """What the harness's batch stands for.

    Writers take turns, and ticks and texts differ, so a record shows which thread wrote each part of it.
    """
    return [
        first._replace(
            writer=writers[thread % len(writers)],
            text=first.text[thread % max(len(first.text), 1) :],
            tick=(first.tick + thread) % 2**64,
        )
        for thread in range(count)
    ]


def are_next(taken: Sequence[int], last: int) -> bool:
    """Whether these are the numbers that follow `last`, in any order."""
    return sorted(taken) == list(range(last + 1, last + 1 + len(taken)))
