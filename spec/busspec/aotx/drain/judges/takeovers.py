"""One boot's blocks, taken by one drain after another: what they have to leave between them.

`blocks` are all that were offered, by their sequence.
"""

from collections.abc import Collection, Mapping, Sequence

from busspec.aotx.drain import journal
from busspec.aotx.drain.judges.lines import Schema, check_line
from busspec.aotx.drain.judges.segments import Segment
from busspec.aotx.drain.judges.verdicts import Verdicts
from busspec.model import Holds
from busspec.rules import Rule


def readable(
    blocks: Mapping[int, bytes], segments: Sequence[Segment], *, past_tears: bool = True
) -> list[int]:
    """The blocks that are in whole frames. A block may be there twice."""
    found: list[bytes] = []
    for segment in segments:
        found += segment.blocks
        if not (past_tears or segment.is_whole):
            break
    return [seq for seq, block in blocks.items() if block in found]


def _all_of(rule: Rule, blocks: Mapping[int, bytes], found: list[int]) -> Holds:
    return Holds(
        rule, found == list(blocks), f"the blocks {list(blocks)} to be readable", f"the blocks {found}"
    )


def after_a_damaged_tail(blocks: Mapping[int, bytes], segments: Sequence[Segment]) -> Verdicts:
    """The damage may be cut off, completed, or left with the new frames in a new segment."""
    yield _all_of(journal.ANY_TAIL, blocks, readable(blocks, segments))


def after_a_crash(blocks: Mapping[int, bytes], segments: Sequence[Segment]) -> Verdicts:
    yield (stored := _all_of(journal.STORED_AFTER_CRASH, blocks, readable(blocks, segments)))
    if stored.held:
        yield _all_of(journal.READABLE, blocks, readable(blocks, segments, past_tears=False))


def lines_after_a_crash(texts: Sequence[str], files: Mapping[str, bytes], schema: Schema) -> Verdicts:
    """Each message has a text of its own. If midnight has passed, a drain need not look in the earlier file."""
    if len(files) == 1:
        [data] = files.values()
        lines = [raw for raw in data.splitlines(keepends=True) if check_line(raw, schema)[0] is not None]
        counts = [sum(f'"{text}"'.encode() in line for line in lines) for text in texts]
        is_once = all(count == 1 for count in counts)
        yield Holds(
            journal.ONCE, is_once, "one whole line for each message", f"these numbers of them: {counts}"
        )


def cursor_passed(unsynced: Collection[str]) -> Verdicts:
    """From the instant that the cursor passes a block, the segment is its only copy. A power cut must not take that."""
    observed = f"no sync after the last write to {', '.join(sorted(unsynced))}"
    yield Holds(journal.SYNCED, not unsynced, "each segment synced", observed)
