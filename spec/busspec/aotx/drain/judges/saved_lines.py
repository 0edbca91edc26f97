"""A bus file found on disk, which people may have opened and saved since a drain wrote it."""

import codecs
import re
from collections.abc import Callable, Iterator
from functools import partial

from busspec.aotx.drain import envelope, references
from busspec.aotx.drain.judges.busfile import Line
from busspec.aotx.drain.judges.verdicts import Found, Place, Verdicts, broken, shown
from busspec.model import Holds

_INDENTED = re.compile(rb'(\[\s*\{\s*|\{\r?\n\s+)"(v|agent|body)"')


def other_format(start: bytes, path: str) -> Verdicts:
    """Given the file's first bytes. If it was saved in another format, nothing is learnt by judging each line."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        yield broken(envelope.JSON, Place(path, 1), "UTF-8", "a file saved as UTF-16")
    elif _INDENTED.match(start):
        found = "a JSON array" if start.startswith(b"[") else "indented JSON"
        yield broken(envelope.JSON, Place(path, 1), "one JSON object on each line", found)
    elif b'}\r{"' in start.partition(b"\n")[0]:
        yield broken(envelope.JSON, Place(path, 1), "lines ended by a line feed", "lines ended by a lone CR")


def tidied(raw: bytes) -> bytes:
    """The line without what an editor may have added. A blank line is empty."""
    if len(raw) > envelope.MAX_LINE_BYTES:
        return raw
    line = raw.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
    return line + b"\n" if line.strip() else b""


def untidiness(raw: bytes, place: Place) -> Iterator[Holds | Found]:
    if raw.startswith(codecs.BOM_UTF8):
        yield Found(place, "a byte order mark, which a drain does not write")
    if raw.endswith(b"\r\n"):
        yield Found(place, "CRLF line ends, which a drain does not write")
    if not tidied(raw):
        yield Found(place, "a blank line, which a drain does not write")
    elif raw.endswith(b"}}"):
        yield broken(
            envelope.ENDED, place, "a final line feed", "none, so a drain may glue its next line to this one"
        )


TORN_IN_A_ROW = 3
"""Each torn line takes a kill of its own. More than these together are a drain's way of writing."""


def targets(line: Line, boot_starts: int, may_span_days: Callable[[], bool]) -> Verdicts:
    """A line's references, with no record to say what they meant. Its boot's first line is at `boot_starts`."""
    body = line.body
    named = [(body["re"], line.value.get("type") == "rank")] if "re" in body else []
    if isinstance(body.get("corrects"), list) and body["corrects"]:
        named.append((body["corrects"][0], False))
    for id, to_rank in named:
        agent, _, seq = str(id).rpartition("-")
        if not (seq.isdecimal() and len(seq) <= 20):
            continue
        target = line.file.find(agent, int(seq))
        if target is None or target.number >= line.number:
            if int(seq) in line.file.doubtful:
                continue
            rule, fault = references.RESOLVED, "which no earlier line has"
        elif target.number < boot_starts:
            rule, fault = references.RESOLVED, f"which is line {target.number}, of an earlier boot"
        elif to_rank and not target.rankable:
            rule, fault = references.RANK_TARGET, f"which is line {target.number}, and no finding or handoff"
        else:
            continue
        if may_span_days():
            rule, fault = references.SAME_FILE, f"{fault}; it may mean a line of another day"
        expected = f"the id of an earlier {'finding or handoff' if to_rank else 'line'}"
        yield broken(rule, line.place, expected, partial(_naming, id, fault))


def _naming(id: object, fault: str) -> str:
    return f"{shown(id)}, {fault}"
