"""The `bus` directory, judged as it grows."""

from collections.abc import Mapping
from dataclasses import dataclass

from busspec.aotx.drain import envelope, journal, kinds, numbering
from busspec.aotx.drain.envelope import Instant
from busspec.aotx.drain.judges.busfile import BusFile, Line
from busspec.aotx.drain.judges.lines import Schema, check_line
from busspec.aotx.drain.judges.verdicts import Judging, Place, Verdicts, broken, held, shown, verdict

# A line can be blank because its text was cut at a line feed. The audit knows, having the record.
_LEFT_TO_THE_AUDIT = (kinds.BLANK_TEXT, kinds.EMPTY_TEXT)
_OF_EVERY_LINE = (envelope.JSON, envelope.SHAPE, envelope.NO_EXTRAS, envelope.DAILY, numbering.UNIQUE)


@dataclass
class _Followed:
    file: BusFile
    read: bytes = b""
    torn: bytes = b""
    """What follows `read` on disk, from before the drain started, with no line feed."""


class BusDirectory:
    def __init__(self, schema: Schema, clock_slack_s: float) -> None:
        self._schema, self._slack = schema, clock_slack_s
        self._files: dict[str, _Followed] = {}
        self.lines: list[tuple[Line, Instant]] = []
        """Those of the latest drain, each with the time by which it had been written."""
        self.unreadable = 0
        """Lines that a drain wrote, and that could not be compared with any record."""

    def inherit(self, name: str, data: bytes) -> bytes:
        """Someone else adds to a file while no drain runs. Returns the bytes that do so, on a line of their own."""
        followed = self._follow(name)
        added = b"\n" + data if followed.torn else data
        *whole, torn = data.split(b"\n")
        for raw in (*whole, torn) if torn else whole:
            followed.file.add(raw)
        followed.read += (followed.torn and followed.torn + b"\n") + data[: len(data) - len(torn)]
        followed.torn = torn
        return added

    def hand_over(self) -> None:
        """A drain is about to start on these files."""
        self.lines = []
        for followed in self._files.values():
            followed.file.inherited = followed.file.lines

    def judge(self, files: Mapping[str, bytes], now: Instant, *, is_final: bool) -> Verdicts:
        """What is new in the files, each line by itself. Until the drain has stopped, one may be half written."""
        for name in sorted(files.keys() | self._files.keys()):
            if not journal.BUS_NAME.fullmatch(name):
                yield broken(envelope.DAILY, Place("bus"), "<date>-aotx.jsonl", shown(name))
            for raw in (yield from self._new_lines(name, files.get(name, b""), is_final)):
                yield from self._add(self._files[name].file, raw, now)

    def _follow(self, name: str) -> _Followed:
        if name not in self._files:
            self._files[name] = _Followed(BusFile(f"bus/{name}", self._schema, self._slack))
        return self._files[name]

    def _new_lines(self, name: str, data: bytes, is_final: bool) -> Judging[list[bytes]]:
        followed = self._follow(name)
        place = Place(followed.file.path)
        if followed.read and data != followed.read:
            kept = data.startswith(followed.read)
            yield verdict(envelope.APPEND_ONLY, kept, place, "its earlier lines kept", data)
            if not kept:
                followed = self._files[name] = self._catch_up(followed, data)
        *whole, rest = data[len(followed.read) :].split(b"\n")
        fresh = [raw + b"\n" for raw in whole]
        followed.read += b"".join(fresh)
        if followed.torn and fresh:
            fresh[:1] = yield from self._after_tear(followed, fresh[0])
        if is_final and rest not in (b"", followed.torn):
            yield broken(envelope.ENDED, place, "a final line feed", shown(rest))
            if followed.torn:
                followed.file.reuse_last_line()
            fresh.append(rest.removeprefix(followed.torn) + b"\n")
            followed.torn = rest
        elif is_final and not rest and (fresh or followed.file.lines > followed.file.inherited):
            yield held(envelope.ENDED)
        return fresh

    def _catch_up(self, followed: _Followed, data: bytes) -> _Followed:
        """After lines were edited, go on behind them. After the file was replaced, start again."""
        self.unreadable += 1
        before, now = followed.read.split(b"\n")[:-1], data.split(b"\n")[:-1]
        if any(map(bytes.__eq__, before, now)):
            return _Followed(followed.file, b"".join(line + b"\n" for line in now[: len(before)]))
        return _Followed(BusFile(followed.file.path, self._schema, self._slack))

    def _after_tear(self, followed: _Followed, first: bytes) -> Judging[list[bytes]]:
        """The drain may end the torn line or drop it, unless it was whole but for its line feed."""
        torn, followed.torn = followed.torn, b""
        if first == torn + b"\n":
            yield held(envelope.TORN_LINE)
            return []
        place = followed.file.place(followed.file.lines)
        followed.file.reuse_last_line()
        if check_line(first, self._schema)[0] is not None or not first.startswith(torn):
            yield held(envelope.TORN_LINE)
            was_whole = check_line(torn, self._schema)[0] is not None
            yield verdict(envelope.APPEND_ONLY, not was_whole, place, "its last line kept", first)
            return [first]
        yield broken(envelope.TORN_LINE, place, "the new line on a line of its own", shown(first))
        followed.file.doubt(first)
        return [first[len(torn) :]]

    def _add(self, file: BusFile, raw: bytes, now: Instant) -> Verdicts:
        line, faults = file.add(raw)
        yield from (each for each in faults if each.rule not in _LEFT_TO_THE_AUDIT)
        if line is None:
            self.unreadable += 1
            return
        self.lines.append((line, now))
        yield from map(held, _OF_EVERY_LINE)
        if (first := file.find(line.value["agent"], 1)) and first.number <= file.inherited:
            yield held(numbering.RECOVERED)
        if not str(line.value.get("ts")).endswith(("+00:00", "Z")):
            yield held(envelope.LOCAL_DATE)
