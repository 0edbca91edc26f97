"""Reference lookup."""

from busspec.aotx.drain.references import ReferenceMap, gaps
from busspec.aotx.messages import Kind, Message

TODAY = "2000-01-01"


def _empty() -> ReferenceMap:
    references = ReferenceMap()
    # Calling `dict` gives CrossHair's model of one, whose keys stay symbolic. A literal would try them singly.
    references._slots = dict()  # noqa: C408
    return references


def _corrected(references: ReferenceMap, target: int, day: str = TODAY) -> str | None:
    return references.corrected(Message(Kind.NOTE, b"text", corrects_seq=target), day)


def never_the_wrong_message(first: int, second: int, target: int) -> bool:
    """A reference gives the id of the record that it names or nothing, even when two records share a slot.

    pre: 0 < first < second and target >= 0
    post: _
    """
    references = _empty()
    references.enter(first, Kind.NOTE, "first", TODAY)
    references.enter(second, Kind.NOTE, "second", TODAY)
    found = _corrected(references, target)
    if target == first:
        return found in ("first", None)
    return found == ("second" if target == second else None)


def remembered_within_the_window(target: int, later: int) -> bool:
    """None of the next 65,535 records displaces a message.

    pre: 0 < target < later < target + 65_536
    post: _
    """
    references = _empty()
    references.enter(target, Kind.NOTE, "target", TODAY)
    references.enter(later, Kind.NOTE, "later", TODAY)
    return _corrected(references, target) == "target"


def kinds_that_refer(seq: int, kind: int, target_kind: int) -> bool:
    """An answer is about any message, a rank only about a finding or a handoff, and no other kind about any.

    pre: seq > 0 and 1 <= kind <= 7 and 1 <= target_kind <= 7
    post: _
    """
    references = _empty()
    references.enter(seq, target_kind, "target", TODAY)
    resolves = kind == Kind.ANSWER or (kind == Kind.RANK and target_kind in (Kind.FINDING, Kind.HANDOFF))
    return references.about(Message(kind, b"text", re_seq=seq), TODAY) == ("target" if resolves else None)


def same_day_only(seq: int, written_on: str, day: str) -> bool:
    """A reference resolves only in the daily file of its target.

    pre: seq > 0 and len(written_on) == len(day) == 10
    post: _
    """
    references = _empty()
    references.enter(seq, Kind.NOTE, "target", written_on)
    return (_corrected(references, seq, day) is not None) == (day == written_on)


def unresolved_is_a_gap(held: int, re_seq: int, corrects_seq: int) -> bool:
    """An answer's gaps are exactly the records that it names and that were not found.

    pre: held > 0 and re_seq >= 0 and corrects_seq >= 0
    post: _
    """
    references = _empty()
    references.enter(held, Kind.NOTE, "held", TODAY)
    answer = Message(Kind.ANSWER, b"text", re_seq=re_seq, corrects_seq=corrects_seq)
    named = [re_seq, corrects_seq] if corrects_seq else [re_seq]
    missing = gaps(answer, references.about(answer, TODAY), references.corrected(answer, TODAY))
    return missing == [seq for seq in named if seq != held]
