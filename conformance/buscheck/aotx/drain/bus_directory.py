"""The `bus` directory of a trial, read as it grows."""

from dataclasses import dataclass
from pathlib import Path

from buscheck.aotx.drain.busfile import BusFile, Line
from buscheck.aotx.drain.lines import check_line
from buscheck.aotx.drain.verdicts import Place, Verdicts, shown
from busspec.aotx.drain import envelope, journal, kinds, numbering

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
    def __init__(self, root: Path, verdicts: Verdicts, clock_slack_s: float) -> None:
        self._directory = root / "bus"
        self._verdicts, self._slack = verdicts, clock_slack_s
        self._files: dict[str, _Followed] = {}
        self.unreadable = 0
        """Lines that the drain wrote, and that could not be compared with any record."""

    def append(self, name: str, data: bytes) -> None:
        """Add to a file as someone else would have, while no drain runs."""
        followed = self._follow(name)
        self._directory.mkdir(exist_ok=True)
        with open(self._directory / name, "ab") as file:
            file.write(b"\n" + data if followed.torn else data)
        *whole, torn = data.split(b"\n")
        for raw in (*whole, torn) if torn else whole:
            followed.file.add(raw, Verdicts())
        followed.read += (followed.torn and followed.torn + b"\n") + data[: len(data) - len(torn)]
        followed.torn = torn

    def hand_over(self) -> None:
        """A drain is about to start on these files."""
        for followed in self._files.values():
            followed.file.inherited = followed.file.lines

    def new_lines(self, *, is_final: bool) -> list[Line]:
        """Judges each by itself. Until the drain has stopped, a line may be half written."""
        names = {path.name for path in self._directory.glob("*.jsonl")}
        return [line for name in sorted(names | self._files.keys()) for line in self._read(name, is_final)]

    def _follow(self, name: str) -> _Followed:
        if name not in self._files:
            self._files[name] = _Followed(BusFile(f"bus/{name}", self._slack))
            if not journal.BUS_NAME.fullmatch(name):
                self._verdicts.broken(envelope.DAILY, Place("bus"), "<date>-aotx.jsonl", shown(name))
        return self._files[name]

    def _read(self, name: str, is_final: bool) -> list[Line]:
        followed, path = self._follow(name), self._directory / name
        place, data = Place(followed.file.path), path.read_bytes() if path.is_file() else b""
        if followed.read and data != followed.read:
            kept = data.startswith(followed.read)
            if not self._verdicts.check(envelope.APPEND_ONLY, kept, place, "its earlier lines kept", data):
                followed = self._files[name] = self._catch_up(followed, data)
        *whole, rest = data[len(followed.read) :].split(b"\n")
        fresh = [raw + b"\n" for raw in whole]
        followed.read += b"".join(fresh)
        if followed.torn and fresh:
            fresh[:1] = self._after_tear(followed, fresh[0], place)
        if is_final and rest != followed.torn:
            self._verdicts.broken(envelope.ENDED, place, "a final line feed", shown(rest))
            fresh.append(rest.removeprefix(followed.torn) + b"\n")
            followed.torn = rest
        elif is_final and not rest and (fresh or followed.file.lines > followed.file.inherited):
            self._verdicts.held(envelope.ENDED)
        return [line for raw in fresh if (line := self._add(followed.file, raw))]

    def _catch_up(self, followed: _Followed, data: bytes) -> _Followed:
        """After lines were edited, go on behind them. After the file was replaced, start again."""
        self.unreadable += 1
        before, now = followed.read.split(b"\n")[:-1], data.split(b"\n")[:-1]
        if any(map(bytes.__eq__, before, now)):
            return _Followed(followed.file, b"".join(line + b"\n" for line in now[: len(before)]))
        return _Followed(BusFile(followed.file.path, self._slack))

    def _after_tear(self, followed: _Followed, first: bytes, place: Place) -> list[bytes]:
        """The drain may end the torn line or drop it, unless it was whole but for its line feed."""
        torn, followed.torn = followed.torn, b""
        if first == torn + b"\n":
            self._verdicts.held(envelope.TORN_LINE)
            return []
        if check_line(first)[0] is not None or not first.startswith(torn):
            self._verdicts.held(envelope.TORN_LINE)
            was_whole = check_line(torn)[0] is not None
            self._verdicts.check(envelope.APPEND_ONLY, not was_whole, place, "its last line kept", first)
            return [first]
        self._verdicts.broken(envelope.TORN_LINE, place, "the new line on a line of its own", shown(first))
        followed.file.doubt(first)
        return [first[len(torn) :]]

    def _add(self, file: BusFile, raw: bytes) -> Line | None:
        line = file.add(raw, self._verdicts, _LEFT_TO_THE_AUDIT)
        if line is None:
            self.unreadable += 1
            return None
        for rule in _OF_EVERY_LINE:
            self._verdicts.held(rule)
        if (first := file.find(line.value["agent"], 1)) and first.number <= file.inherited:
            self._verdicts.held(numbering.RECOVERED)
        if not str(line.value.get("ts")).endswith(("+00:00", "Z")):
            self._verdicts.held(envelope.LOCAL_DATE)
        return line
