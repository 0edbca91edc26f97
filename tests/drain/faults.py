"""Faults planted in the reference drain, each named for what it does and listed under the rule it breaks.

`--python tests.drain.faults:NAME` serves one as a harness, and `python -m tests.drain.faults NAME` is one as a
drain's command. Either way it runs in a process of its own, so the model never shares it.
"""

import os
import sys
import zlib
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import ANY

from busref import harness
from busref.aotx.drain import cli, drain, files, live, resume
from busspec.aotx import messages, records
from busspec.aotx.drain import derived, envelope, journal, kinds, numbering, references, renderer, ring, text
from busspec.aotx.records import RecordType
from busspec.refusal import Refused
from tests.drain.planting import alter_message, filter_records, ignore, overlook, respell
from tests.planting import put, together, wrap


def keep_first_line(check, message):
    said = check(message)
    return said if message.kind in kinds.TWO_FIELDS else said.partition("\n")[0] or refuse()


def its_text(message):
    return text.decode(message.text)


def swallow(call, *arguments):
    try:
        return call(*arguments)
    except Refused:
        return None


def refuse(*_):
    raise Refused("bad-block", "planted")


def burn_a_number(message, self, record, day):
    try:
        return message(self, record, day)
    except Refused:
        if admitted := swallow(kinds.admit, record):
            self._numbering.take(admitted[0], admitted[1].writer_seq)
        raise


def keep_first_sample(given, seen=set()):  # noqa: B006 - it remembers on purpose
    kept = [each for each in given if each.type != RecordType.TICK_START or each.boot not in seen]
    seen.update(each.boot for each in given if each.type == RecordType.TICK_START)
    seen.difference_update(each.boot for each in given if each.type == RecordType.BOOT)
    return kept


def small_map(enter, self, record_seq, *rest):
    self._slots.pop((record_seq - 32_768) % 65_536, None)
    enter(self, record_seq, *rest)


def tokens_as_notes(given):
    return [
        each._replace(type=RecordType.NOTE, body=b"token") if each.type == RecordType.TOKEN else each
        for each in given
    ]


def overwrite_day(open_day, self, day):
    lines = list(open_day(self, day))
    os.truncate(self._file.path, 0)
    return lines


def wipe_segments(init, self, directory):
    for path in Path(directory).glob("*.seg"):
        path.unlink()
    init(self, directory)


def complete_blindly(finish, self, frame):
    if self._torn:
        path, offset = self._torn
        frame = (written := Path(path).read_bytes()[offset:]) + frame[len(written) :]
    return finish(self, frame)


def reopen_last_segment(self):
    return files.AppendedFile(os.path.join(self._directory, journal.segment_name(max(self._number, 0))))


def store_pads(take, self, block):
    if block[6] == records.BlockKind.PAD:
        self._segments.append(records.pack_frame(block))
    take(self, block)


def store_unchecked(take, self, block):
    try:
        take(self, block)
    except Refused:
        self._segments.append(records.pack_frame(block))


def stop_at_gap(take, self, block):
    if 1 < self._expected_seq != records.unpack_block_header(block).seq:
        refuse()
    take(self, block)


def store_at_exit():
    held = []
    wrap(files.Segments, "append", lambda append, self, frame: held.append((append, self, frame)))()
    wrap(files.Segments, "close", lambda close, self: [*(each[0](*each[1:]) for each in held), close(self)])()


def keep_cursor_private():
    live.Ring.cursor = 0
    live.Ring.advance = lambda self, cursor: setattr(self, "cursor", cursor)


def sync_late():
    owed = []
    wrap(drain.Drain, "sync", lambda sync, self: owed.append(lambda: sync(self)))()
    wrap(live.Ring, "advance", lambda advance, self, cursor: (advance(self, cursor), owed.pop()()))()


def scribble(advance, self, cursor):
    advance(self, cursor)
    self._words[ring.LAST_BLOCK_SEQ_AT // 8] = 0


def unending(append, self, lines):
    append(self, b"\n" * bool(lines and self._file.size) + lines[:-1])


def miscount(name):
    return wrap(drain.Drain, "close", lambda close, self: (close(self), setattr(self.counters, name, 0)))


def number(rule):
    def take(original, self, name, wanted=0):
        seq = rule(self._highest[name], wanted)
        self._highest[name] = max(self._highest[name], seq)
        return seq

    return wrap(numbering.Numbering, "take", take)


def utc_day(ts):
    return datetime.fromisoformat(ts).astimezone(UTC).date().isoformat()


def is_task(record, done):
    return record.type == RecordType.TASK and (record.body[8] == 4) == done


FAULTS = {
    "harness.answers": {
        "breaks_on_a_line_feed": wrap(
            kinds, "decode", lambda decode, data: decode(data) if b"\n" not in data else 1 / 0
        )
    },
    "line.json": {
        "quotes_unescaped": lambda: text._ESCAPES.update({'"': '"'}),
        "stray_bytes_copied": wrap(
            files.DailyFiles,
            "append",
            lambda append, self, lines: append(self, lines.replace(b"??", b"\xe2\x82")),
        ),
    },
    "line.shape": {"no_version": respell('"v":1,', ""), "seq_quoted": respell(r'"seq":(\d+)', r'"seq":"\1"')},
    "line.no-extras": {"adds_a_field": respell(',"tick"', ',"host":"a","tick"')},
    "line.bytes": {"spaced": respell(',"ts"', ', "ts"')},
    "line.writer": {"slots_wrap_at_64": lambda: messages.WRITER_NAMES.update({1088: "agent-0"})},
    "line.origin": {
        "tick_from_zero": filter_records(lambda given: [r._replace(tick=r.tick - 1) for r in given]),
        "boot_cut": respell('"boot":"b007', '"boot":"0000'),
    },
    "line.time": {
        "always_utc": wrap(envelope, "timestamp", lambda stamp, now: stamp(now._replace(utc_offset_s=0))),
        "offset_in_hours": respell(r":[34][05](\",)", r":00\1"),
    },
    "line.lag": {
        "first_sample_kept": filter_records(keep_first_sample),
        "lag_zero_at_first": respell('"lag_ms":null', '"lag_ms":0.000'),
        "lag_unsigned": respell('"lag_ms":-', '"lag_ms":'),
    },
    "line.order": {
        "block_reversed": wrap(
            files.DailyFiles,
            "append",
            lambda append, self, lines: append(self, b"".join(reversed(lines.splitlines(True)))),
        )
    },
    "file.daily": {
        "day_never_turns": wrap(
            renderer.Renderer, "turn_to", lambda turn, self, day: self._day or turn(self, day)
        )
    },
    "file.local-date": {"named_in_utc": put(envelope, "day", utc_day)},
    "file.append-only": {"day_overwritten": wrap(files.DailyFiles, "open_day", overwrite_day)},
    "file.torn-line": {"glues": put(files.AppendedFile, "ends_mid_line", lambda self: False)},
    "file.ended": {"line_feed_comes_first": wrap(files.DailyFiles, "append", unending)},
    "message.written": {"drops_the_last_slot": ignore(lambda record: record.writer == 1279)},
    "message.kind": {"questions_are_notes": respell('"type":"question"', '"type":"note"')},
    "message.text": {
        "cut_at_159": alter_message(lambda m: m._replace(text=m.text[:159])),
        "length_ignored": wrap(
            kinds, "unpack_message", lambda unpack, body: unpack(body)._replace(text=body[32:])
        ),
    },
    "message.whole-text": {"every_kind_splits": wrap(kinds, "check", keep_first_line)},
    "message.split": {
        "splits_at_the_last": respell(
            r'"consumed":"a","produced":"b\\nc"', r'"consumed":"a\\nb","produced":"c"'
        )
    },
    "message.finding": {
        "provenances_swapped": respell("recalled", "fetched"),
        "id_from_writer_seq": wrap(
            kinds,
            "content",
            lambda content, m, said, own, about: content(
                m, said, f"{own.rpartition('-')[0]}-{m.writer_seq}", about
            ),
        ),
    },
    "message.score": {"two_decimals": alter_message(lambda m: m._replace(score=round(m.score, 2)))},
    "message.status": {
        "status_ignores_case": alter_message(lambda m: m._replace(text=m.text.lower()) if m.kind == 5 else m)
    },
    "message.not-stated": {"produced_empty": respell("not stated", "")},
    "refuse.short-body": {
        "short_body_padded": wrap(
            kinds, "unpack_message", lambda unpack, body: unpack(body.ljust(32, b"\0") + b"text")
        )
    },
    "refuse.unknown-writer": {
        "writer_4_is_system": lambda: messages.WRITER_NAMES.update({4: "system"}),
        "slot_256": lambda: messages.WRITER_NAMES.update({1280: "agent-256"}),
    },
    "refuse.zero-sequence": {
        "zero_is_next": alter_message(lambda m: m._replace(writer_seq=m.writer_seq or 1))
    },
    "refuse.unknown-kind": {
        "unknown_kind_is_a_note": alter_message(lambda m: m._replace(kind=min(m.kind, 7)))
    },
    "refuse.empty-text": {"empty_written": overlook("empty-text", its_text)},
    "refuse.blank-text": {"blank_written": overlook("blank-text", its_text)},
    "refuse.provenance": {
        "provenance_defaults": alter_message(lambda m: m._replace(provenance=m.provenance or 1))
    },
    "refuse.score": {
        "score_clamped": alter_message(lambda m: m._replace(score=min(m.score, 1))),
        "nan_is_zero": alter_message(lambda m: m._replace(score=m.score if m.score == m.score else 0)),
    },
    "ref.resolved": {
        "id_before_renumbering": wrap(
            references.ReferenceMap,
            "enter",
            lambda enter, self, seq, kind, id, day: enter(self, seq, kind, f"{id.rpartition('-')[0]}-1", day),
        )
    },
    "ref.correction": {
        "no_req": respell(r',"req":\["msg-relations"\]', ""),
        "corrections_ignored": alter_message(lambda m: m._replace(corrects_seq=0)),
    },
    "ref.window": {"map_of_32768": wrap(references.ReferenceMap, "enter", small_map)},
    "ref.rank-target": {"ranks_anything": put(references, "RANKABLE", range(8))},
    "ref.unresolved": {
        "gaps_unsaid": put(references, "gaps", lambda *_: []),
        "map_outlives_the_boot": wrap(
            references.ReferenceMap, "__init__", lambda init, self, slots={}: setattr(self, "_slots", slots)
        ),
    },
    "ref.gap-form": {"gaps_as_a_list": respell(r'"unresolved":"([\d,]+)"', r'"unresolved":[\1]')},
    "ref.same-file": {
        "map_outlives_the_day": wrap(
            references.ReferenceMap,
            "_find",
            lambda find, self, seq, day, to_rank: find(
                self, seq, self._slots.get(seq % 65_536, [day])[-1], to_rank
            ),
        )
    },
    "seq.unique": {"writer_seq_always": number(lambda highest, wanted: wanted or highest + 1)},
    "seq.recovered": {"file_unread": put(numbering, "ids_in", lambda line: [])},
    "seq.kept": {"always_renumbered": number(lambda highest, wanted: highest + 1)},
    "seq.next-free": {
        "skips_a_number": number(lambda highest, wanted: wanted if wanted > highest else highest + 2)
    },
    "seq.refusal": {"refusal_takes_a_number": wrap(renderer.Renderer, "message", burn_a_number)},
    "derived.text": {"fragments_dropped": ignore(lambda record: record.flags & 2)},
    "derived.task-done": {
        "done_is_draft": respell('"ready","note"', '"draft","note"'),
        "done_is_silent": ignore(lambda record: is_task(record, True)),
    },
    "derived.task-state": {"only_done_tasks": ignore(lambda record: is_task(record, False))},
    "derived.agent": {"no_agent_events": ignore(lambda record: record.type == RecordType.AGENT)},
    "derived.sequence": {"stopped_is_silent": put(derived, "SEQUENCE_ENDS", {2: "done"})},
    "derived.wording": {"tries": respell(" attempts ", " tries ")},
    "derived.nothing-else": {
        "tokens_written": filter_records(tokens_as_notes),
        "written_twice": wrap(
            envelope,
            "line",
            lambda line, name, seq, *rest: line(name, seq, *rest) + line(name, seq + 50, *rest),
        ),
    },
    "select.excluded": {
        "notes_always": wrap(renderer, "selected_types", lambda types, names: types(names | {"note"}))
    },
    "report.refused": {"refusals_uncounted": miscount("refused")},
    "report.messages": {"messages_uncounted": miscount("messages")},
    "report.gaps": {"gaps_uncounted": miscount("gaps")},
    "console.log": {"controls_kept": put(journal, "_CONTROLS_TO_SPACES", None)},
    "segment.frames": {
        "plain_crc32": wrap(drain, "pack_frame", lambda pack, block, _: pack(block, zlib.crc32))
    },
    "segment.stored": {
        "stored_only_if_selected": wrap(
            drain.Drain, "_store", lambda store, self, frame: self._selections and store(self, frame)
        )
    },
    "segment.no-pads": {"pads_stored": wrap(drain.Drain, "take", store_pads)},
    "segment.limit": {"one_endless_segment": put(journal, "fits", lambda *_: True)},
    "segment.filled": {"a_segment_for_each_frame": put(journal, "fits", lambda frame, size: not size)},
    "crash.any-tail": {
        "any_torn_frame_completed": wrap(resume.Predecessor, "finish_frame", complete_blindly),
        "checksums_unread": wrap(resume, "frames", lambda frames, read, _: frames(read, lambda block: ANY)),
        "appends_behind_the_damage": put(files.Segments, "_open_next", reopen_last_segment),
    },
    "segment.kept": {"segments_overwritten": wrap(files.Segments, "__init__", wipe_segments)},
    "ring.gap": {"stops_at_a_gap": wrap(drain.Drain, "take", stop_at_gap)},
    "ring.invalid-block": {"invalid_stored": wrap(drain.Drain, "take", store_unchecked)},
}


def opening_with_dsync(original, path, flags, *rest, **named):
    return original(path, flags | os.O_DSYNC * bool(flags & os.O_APPEND), *rest, **named)


RING_FAULTS = {
    "ring.cursor": {"stores_at_exit": store_at_exit},
    "ring.read-only": {"clears_last_block_seq": wrap(live.Ring, "advance", scribble)},
    "ring.closed": {
        "no_last_pass": wrap(
            live, "_take_batch", lambda take, source, run: not source.closed and take(source, run)
        )
    },
    "ring.layout": {
        "any_layout": wrap(
            ring, "unpack_preamble", lambda unpack, start, size: unpack(start[:4] + b"\1" + start[5:], size)
        )
    },
}

RING_CRASH_FAULTS = {
    "drain.crash.synced": {"never_syncs": put(files.AppendedFile, "sync", lambda self: None)}
}

_PLANTS = {
    name: plant
    for group in (FAULTS | RING_FAULTS | RING_CRASH_FAULTS).values()
    for name, plant in group.items()
}
_PLANTS["writes_through"] = together(_PLANTS["never_syncs"], wrap(os, "open", opening_with_dsync))
_PLANTS["syncs_after_the_cursor"] = sync_late
_PLANTS["syncs_every_other_block"] = wrap(
    drain.Drain, "sync", lambda sync, self: self.counters.blocks_to % 2 or sync(self)
)
_PLANTS["cursor_stays"] = keep_cursor_private
_PLANTS["only_the_last_segment_read"] = put(resume, "_latest", lambda paths: paths[-1:])
_PLANTS["only_the_last_block_known"] = put(resume, "BATCH_BLOCKS", 1)
_PLANTS["large_frames_taken_for_damage"] = put(records, "MAX_BLOCK_BYTES", 65_536)
_PLANTS["cursor_after_each_block"] = together(put(live, "BATCH_BLOCKS", 1), put(resume, "BATCH_BLOCKS", 1))


def five_at_once():
    """The faults that the recorded runs of aotx's drain show."""
    for name in (
        "blank_written",
        "glues",
        "refusal_takes_a_number",
        "every_kind_splits",
        "map_outlives_the_day",
    ):
        _PLANTS[name]()
    return harness.Harness()


def __getattr__(name):
    if name not in _PLANTS:
        raise AttributeError(name)

    def factory():
        _PLANTS[name]()
        return harness.Harness()

    return factory


if __name__ == "__main__":
    _PLANTS[sys.argv[1]]()
    sys.exit(cli.main(["drain", *sys.argv[2:]]))
