"""The split of a handoff's or a cost's text into two fields."""

from busspec.aotx.drain.kinds import cost_fields, handoff_fields


def _is_first_line(line: str, text: str) -> bool:
    end = len(line)
    return "\n" not in line and text[:end] == line and (len(text) == end or text[end] == "\n")


def cost_loses_nothing(text: str) -> bool:
    """A cost is cut at its first line feed and nothing else is dropped. No second field is `not stated`.

    pre: len(text) <= 16
    post: _
    """
    consumed, produced = cost_fields(text)
    rest = text[len(consumed) :]
    return _is_first_line(consumed, text) and produced == (rest[1:] if len(rest) > 1 else "not stated")


def handoff_has_a_status(text: str) -> bool:
    """A handoff's path is its first line. Its status is the rest if that is one, and otherwise `draft`.

    pre: len(text) <= 16
    post: _
    """
    path, status = handoff_fields(text)
    rest = text[len(path) :]
    stated = "ready" if rest == "\nready" else "blocked" if rest == "\nblocked" else "draft"
    return _is_first_line(path, text) and status == stated
