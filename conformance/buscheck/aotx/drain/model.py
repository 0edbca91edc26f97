"""The model: it plays the device, and judges each run of the drain when that run has stopped.

It waits until then because the documents do not say how soon a line is written. Records gather into a block
until a step that is not a record, and a drain is started when the first record needs one.
"""

import struct
from collections.abc import Callable, Iterator

from buscheck.aotx.drain.audit import Audit
from buscheck.aotx.drain.bus_directory import BusDirectory
from buscheck.aotx.drain.busfile import Line
from buscheck.aotx.drain.device import CORRUPTIONS, RING_BYTES, Device, describe, text_of
from buscheck.aotx.drain.run import Run
from buscheck.aotx.drain.timing import Period
from buscheck.aotx.drain.verdicts import Place, Verdicts, shown
from buscheck.aotx.drain.watch import Watch
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, Model, NotApplicable, Trial
from buscheck.targets.process import ending
from busspec.aotx import drain
from busspec.aotx.drain import envelope, journal, references, report, ring, selections
from busspec.aotx.drain.envelope import Instant
from busspec.aotx.records import RECORD_BYTES, Record, RecordType
from busspec.harness import Reply
from busspec.rules import Rule

FIRST_BOOT = 0xB007_0000_0000_00F9
MAX_FLOOD = 2 * references.WINDOW


class TrialVerdicts(Verdicts):
    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    def held(self, rule: Rule) -> None:
        self._trial.check(rule, True, "", "")

    def broken(self, rule: Rule, place: Place, expected: str, observed: str) -> None:
        within = f", line {place.line}" if place.line else f", offset {place.offset}" if place.offset else ""
        self._trial.check(rule, False, expected, f"{observed} ({place.path}{within})")


class DrainModel(Model):
    name = "drain"

    def start(self) -> None:
        super().start()
        self._verdicts = TrialVerdicts(self.trial)
        self._watch = Watch(self.trial, self._tell)
        self._watch.tell_target()
        self._bus = BusDirectory(self.trial.root, self._verdicts, 0 if self._watch.is_set else 1)
        self._has_told = False
        self._boots = 0
        self._run: Run | None = None
        self._new_boot({})

    @classmethod
    def simpler(cls, step: Step) -> Iterator[Step]:
        if step["op"] in ("start", "append", "zone", "invalid"):
            yield {"op": "stop"}
        if step["op"] in ("message", "start"):
            for name in sorted(step.keys() - {"op"}):
                yield {key: value for key, value in step.items() if key != name}
        if step["op"] in ("message", "record"):
            text, rest = text_of(step), {key: value for key, value in step.items() if key != "hex"}
            for plain, applies in (("text", True), ("a\nb", b"\n" in text), (" ", text.isspace())):
                if applies and len(plain) < len(text):
                    yield {**rest, "text": plain}

    def apply(self, step: Step) -> None:
        self._has_told = False
        action: Callable[[Step], None] | None = getattr(self, f"_do_{step['op']}", None)
        if action is None:
            raise NotApplicable
        try:
            action(step)
        except NotApplicable:
            if not self._has_told:  # otherwise it got as far as ending a tick or a run
                raise

    def _tell(self, words: str) -> None:
        self.trial.say(f"and then {words}" if self._has_told else words)
        self._has_told = True

    def finish(self) -> None:
        self._stop()

    # Records.

    def _do_message(self, step: Step) -> None:
        self._add(lambda: self._device.add_message(step))

    def _do_record(self, step: Step) -> None:
        writer, flags = step.get("writer", 0), step.get("flags", 0)
        self._add(lambda: self._device.add(step["type"], text_of(step)[:192], writer, flags))

    def _do_raw(self, step: Step) -> None:
        self._add(lambda: self._device.add_raw(bytes.fromhex(step["hex"]).ljust(RECORD_BYTES, b"\0")))

    def _do_sample(self, step: Step) -> None:
        self._publish()
        self._running()
        sample = self._watch.now().wall_ns - step["ago_us"] * 1000
        record = self._device.add(RecordType.TICK_START, struct.pack("<Q", sample), writer=1)
        self._tell(f"record {record.seq}: the feeder's clock is {step['ago_us'] / 1000:.3f} ms behind")

    def _add(self, make: Callable[[], Record]) -> None:
        self._running()
        if self._device.is_full:
            self._send(self._running())
        self._tell(describe(make()))

    def _do_tick(self, step: Step) -> None:
        commit = step.get("commit", True)
        if self._run is None or (commit and not self._device.pending):
            raise NotApplicable
        self._tell("the tick ends" if commit else "the block ends, with no commit record")
        self._send(self._run, commit=commit)

    def _do_skip(self, step: Step) -> None:
        """Lose records, until the next is `distance` after the one that is `back` lines back."""
        self._publish()
        device = self._device
        target = device.pick(step.get("back", 1))
        if not 0 < target <= device.record_seq < target + step["distance"] - 1:
            raise NotApplicable
        self._tell(f"records {device.record_seq + 1} to {target + step['distance'] - 1} are lost")
        device.record_seq = target + step["distance"] - 1

    def _do_flood(self, step: Step) -> None:
        self._running()
        self._tell(f"agent-9 writes {step['count']:,} notes")
        for number in range(min(step["count"], MAX_FLOOD)):
            if self._device.is_full:
                self._send(self._running())
            self._device.add_message({"writer": 1033, "text": f"note {number}"})

    def _do_fill(self, step: Step) -> None:
        self._publish()
        run, device = self._running(), self._device
        self._tell("the device writes over 64 MiB of pad records")
        while sum(map(len, run.blocks)) <= journal.SEGMENT_BYTES:
            device.add_pads()
            self._send(run, judged=False)

    # Blocks.

    def _do_gap(self, step: Step) -> None:
        self._publish()
        run = self._running()
        self._tell(f"block {self._device.block_seq + 1} is lost")
        self._device.block_seq += 1
        run.gaps += 1
        self._send(run)

    def _do_invalid(self, step: Step) -> None:
        if step["field"] == "block sequence" and "ring" in self.trial.connection.hello.capabilities:
            raise NotApplicable  # on a ring, 0 means that the block is still being written
        self._publish()
        run, device = self._running(), self._device
        self._tell(f"a block with a message has a wrong {step['field']}")
        device.add_message({"text": "in an invalid block"})
        device.commit()
        records, (*pad, block) = device.end_tick()
        offset, wrong = CORRUPTIONS[step["field"]]
        run.invalid, run.invalid_tick = block[:offset] + wrong + block[offset + len(wrong) :], records[0].tick
        self.trial.call("drain.take", {"blocks": [each.hex() for each in (*pad, run.invalid)], "last": True})
        self._stop()
        self._new_boot({})

    def _publish(self) -> None:
        if self._run and self._device.pending:
            self._tell("the tick ends")
            self._send(self._run)

    def _send(self, run: Run, *, commit: bool = True, judged: bool = True) -> None:
        device = self._device
        if commit:
            device.commit()
        records, blocks = device.end_tick()
        run.blocks.append(blocks[-1])
        run.pads += len(blocks) - 1
        if judged:
            run.records += records
            run.published |= dict.fromkeys(map(id, records), self._watch.now(slack_s=-1))
        rule = ring.GAP if run.gaps else None
        reply = self.trial.call("drain.take", {"blocks": [block.hex() for block in blocks]}, blame=rule)
        if not reply.ok or "exit" in reply.fields:
            observed = (
                f"the drain {ending(reply['exit'])}: {shown(reply.get('log'))}" if reply.ok else str(reply)
            )
            self.trial.check(rule or drain.ANSWERS, False, "a valid block to be taken", observed)
            raise Derailed
        run.ran_ahead |= reply.get("behind") == 0 and not run.is_on_disk()
        self._read_lines(run, is_final=False)

    def _read_lines(self, run: Run, *, is_final: bool) -> None:
        lines = self._bus.new_lines(is_final=is_final)
        run.lines += lines
        run.seen |= dict.fromkeys(map(id, lines), self._watch.now(slack_s=1))

    # Time and files.

    def _do_clock(self, step: Step) -> None:
        self._publish()
        now = self._watch.now()
        wall_ns = int(step.get("wall_ns", now.wall_ns)) + step.get("by_us", 0) * 1000
        self._watch.set(Instant(wall_ns, step.get("utc_offset_s", now.utc_offset_s)))

    def _do_midnight(self, step: Step) -> None:
        self._publish()
        self._watch.pass_midnight(step.get("by_ms", 0))

    def _do_zone(self, step: Step) -> None:
        self._publish() if self._watch.is_set else self._stop()
        self._watch.move_to(step["name"])

    def _do_append(self, step: Step) -> None:
        name = step.get("file", journal.bus_name(self._watch.today))
        if not journal.BUS_NAME.fullmatch(name):
            raise NotApplicable
        self._stop()
        self._tell(f"with no drain running, {shown(text_of(step))} is added to bus/{name}")
        self._bus.append(name, text_of(step))

    # Runs.

    def _new_boot(self, step: Step) -> None:
        # Each boot's id is below the last one's, so that nothing works by their order.
        boot = int(step["boot"], 16) if "boot" in step else FIRST_BOOT - self._boots
        self._boots += 1
        self._device = Device(boot, 4096 if step.get("small_ring") else RING_BYTES)
        self._audit = Audit(self._verdicts, None)
        self._stored: list[bytes] = []

    def _do_start(self, step: Step) -> None:
        self._stop()
        if not (step.get("same_boot") and self._device.block_seq):
            self._new_boot(step)
        how = f" with --derive {step['derive']}" if step.get("derive") is not None else ""
        how += " and a ring of 4 KiB" if step.get("small_ring") and not self._device.block_seq else ""
        how += ", once the ring has been closed" if step.get("late") else ""
        self._tell(f"a drain starts on {'the same' if self._device.block_seq else 'a new'} boot{how}")
        self._start(step)

    def _do_stop(self, step: Step) -> None:
        if self._run is None:
            raise NotApplicable
        self._stop()

    def _do_layout(self, step: Step) -> None:
        if not self.trial.can("ring", ring.LAYOUT_VERSION):
            raise NotApplicable
        self._stop()
        self._tell("a drain starts on a ring of layout 2")
        self.trial.call("drain.start", {"boot": "f" * 16, "tz": "UTC", "ring_bytes": 4096, "layout": 2})
        self.trial.equal(ring.LAYOUT_VERSION, "exit status", 2, self.trial.call("drain.stop").get("exit"))
        self._new_boot({})

    def _running(self) -> Run:
        return self._run or self._start({})

    def _start(self, step: Step) -> Run:
        device, derive = self._device, step.get("derive")
        name = journal.boot_name(device.ring.boot)
        request = {"boot": name, "tz": self._watch.zone_for_run(bool(step.get("dusk")))}
        request |= {} if derive is None else {"derive": derive}
        is_late = bool(step.get("late")) and self.trial.can("ring")
        on_ring = {"ring_bytes": device.ring.data_bytes, "late": is_late}
        if not self.trial.can("ring", ring.CURSOR, ring.READ_ONLY, ring.CLOSED):
            on_ring = {}
        if not self._watch.is_set:
            self.trial.skip(
                "the target's clock cannot be set, and it missed a staged midnight", references.SAME_FILE
            )
        log = self.trial.root / name / "console.log"
        logged = log.stat().st_size if log.is_file() else 0
        self._bus.hand_over()
        reply = self.trial.call("drain.start", {**request, **on_ring})
        if not self.trial.check(drain.ANSWERS, reply.ok, "a drain that starts", reply.__str__):
            raise Derailed
        self._run = Run(selections.parse(derive), log.parent, self._stored, logged, is_late)
        if not device.block_seq and "boot" not in step:
            device.add(RecordType.BOOT, struct.pack("<Q8xQ", device.ring.boot, self._watch.now().wall_ns))
        return self._run

    def _stop(self) -> None:
        run, self._run = self._run, None
        if run is None:
            return
        self._tell("the drain stops")
        if self._device.pending:
            self._send(run)
        reply = self.trial.call("drain.stop")
        self._read_lines(run, is_final=True)
        self._stored = run.judge_segments(self._verdicts)
        if "exit" in reply.fields:
            self._judge_ring(run, reply)
        if (
            self._stored[len(run.earlier_blocks) :] != run.blocks
            and run.rule_of_going_on is not journal.STORED
        ):
            raise Derailed
        run.judge_console(self._verdicts)
        self._judge_lines(run, reply)

    def _judge_ring(self, run: Run, reply: Reply) -> None:
        check = self.trial.check
        check(
            ring.READ_ONLY, reply["untouched"], "only `cursor` to change", "other bytes of the ring changed"
        )
        if run.invalid is None:
            observed = f"it {ending(reply['exit'])}: {shown(reply.get('log'))}"
            check(ring.CLOSED, reply["exit"] == 0, "exit status 0 once the ring is closed", observed)
        if run.invalid is None and run.blocks and run.is_on_disk():
            check(
                ring.CURSOR, reply["behind"] == 0, "`cursor` at `head`", f"{reply['behind']} bytes behind it"
            )
            expected = "each block in a segment by the time that `cursor` passes it"
            check(ring.CURSOR, not run.ran_ahead, expected, "a block that was stored only later")

    def _judge_lines(self, run: Run, reply: Reply) -> None:
        audit, today = self._audit, ""
        audit.selected = run.selected
        audit.excuse_missing = bool(self._bus.unreadable)
        audit.targets.complete = not self._bus.unreadable

        def period(record: Record, line: Line) -> Period:
            return Period(run.published[id(record)], run.seen[id(line)], self._watch.knows_offset)

        def notice_day(record: Record) -> None:
            nonlocal today
            if (day := envelope.day(envelope.timestamp(run.published[id(record)]))) != today:
                today = day
                audit.targets.may_forget()

        outcomes, strays, _ = audit.judge(run.records, run.lines, Place("bus"), period, notice_day)
        audit.restart()
        if run.invalid:
            rendered = [line for line in strays if line.value["body"].get("tick") == run.invalid_tick]
            self.trial.check(
                ring.INVALID_BLOCK, not rendered, "no line from it", lambda: shown(rendered[0].raw)
            )
            strays = [line for line in strays if line not in rendered]
        audit.blame_strays(strays)
        if "counters" not in reply.fields:
            self.trial.skip("the drain reports no counters", report.REFUSED, report.MESSAGES, report.GAPS)
        elif not (run.invalid or strays or self._bus.unreadable):
            run.judge_counters(self._verdicts, reply["counters"], outcomes)
