"""Plays the device, starts and stops drains, and reads what they leave."""

import struct
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from pathlib import Path

from buscheck.aotx.drain.driver import files
from buscheck.aotx.drain.driver import steps as ask
from buscheck.aotx.drain.driver.clock import TrialClock
from buscheck.aotx.drain.driver.device import CORRUPTIONS, FIRST_BOOT, RING_BYTES, Device, describe
from buscheck.aotx.drain.driver.line_schema import misfits
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, Driver, NotApplicable
from buscheck.engine.typed_steps import performed_by
from buscheck.targets.process import ending
from busspec.aotx.drain import journal, references, report, ring, selections
from busspec.aotx.drain.envelope import Instant
from busspec.aotx.drain.judges import runs, segments
from busspec.aotx.drain.judges.audit import Audit
from busspec.aotx.drain.judges.bus_directory import BusDirectory
from busspec.aotx.drain.judges.verdicts import shown
from busspec.aotx.drain.state import Journal, Run
from busspec.aotx.records import BODY_BYTES, RECORD_BYTES, Record, RecordType
from busspec.harness import Reply

MAX_FLOOD, MAX_BLOCKS = 2 * references.WINDOW, 1500
MAX_FILLED = 2 * journal.SEGMENT_BYTES


class DrainDriver(Driver[Journal]):
    name = "drain"
    incidental = ("tick", "stop")

    def start(self) -> None:
        super().start()
        self._clock = TrialClock(self.trial, self._tell)
        self._clock.tell_target()
        self._bus = BusDirectory(misfits, clock_slack_s=0 if self._clock.is_set else 1)
        self._has_told = False
        self._boots = self._logged = 0
        self.state = Journal(
            FIRST_BOOT, has_ring=self.trial.can("ring", ring.CURSOR, ring.READ_ONLY, ring.CLOSED)
        )
        self._new_boot(ask.Start())
        self.observe()

    @classmethod
    def simpler(cls, step: Step) -> Iterator[Step]:
        if step["op"] in ("start", "append", "zone", "invalid"):
            yield {"op": "stop"}
        yield from super().simpler(step) if step["op"] in ("message", "start") else ()
        if step["op"] in ("message", "record"):
            text = ask.text_of(ask.PlantText(step.get("text", "text"), step.get("hex")))
            for plain, applies in (("text", True), ("a\nb", b"\n" in text), (" ", text.isspace())):
                if applies and len(plain) < len(text):
                    yield {**{key: value for key, value in step.items() if key != "hex"}, "text": plain}

    def apply(self, step: Step) -> None:
        self._has_told = False
        try:
            super().apply(step)
        except NotApplicable:
            if not self._has_told:  # otherwise it got as far as ending a tick or a run
                raise
        self.observe()

    def phases(self) -> Mapping[Hashable, str]:
        run = self.state.run
        return {
            "drain": "stopped" if run is None else "running" + " on a used boot" * bool(self.state.stored)
        }

    def touches(self, step: object) -> tuple[str, Hashable] | None:
        manner = (
            f" of kind {step.kind}" + " that corrects" * bool(step.corrects)
            if isinstance(step, ask.Message)
            else ""
        )
        return type(step).__name__.lower() + manner, "drain"

    def finish(self) -> None:
        self._stop()

    def observe(self) -> None:
        now, device = self._clock.now() if self._clock.is_set else None, self._device
        self.state = self.state._replace(
            now=now, records=tuple(device.notable), unpublished=len(device.pending)
        )

    def _tell(self, words: str) -> None:
        self.trial.say(f"and then {words}" if self._has_told else words)
        self._has_told = True

    # Records.

    def message(self, step: ask.Message) -> None:
        self._add(lambda: self._device.add_message(step))

    def record(self, step: ask.OtherRecord) -> None:
        self._add(
            lambda: self._device.add(step.type, ask.text_of(step)[:BODY_BYTES], step.writer, step.flags)
        )

    def raw(self, step: ask.Raw) -> None:
        self._add(lambda: self._device.add_raw(bytes.fromhex(step.hex).ljust(RECORD_BYTES, b"\0")))

    def sample(self, step: ask.Sample) -> None:
        self._publish()
        self._running()
        sample = self._clock.now().wall_ns - step.ago_us * 1000
        record = self._device.add(RecordType.TICK_START, struct.pack("<Q", sample), writer=1)
        self._tell(f"record {record.seq}: the feeder's clock is {step.ago_us / 1000:.3f} ms behind")

    def flood(self, step: ask.Flood) -> None:
        self._running()
        self._tell(f"agent-9 writes {step.count_:,} notes" + ", a block for each" * step.apart)
        for number in range(min(step.count_, MAX_BLOCKS if step.apart else MAX_FLOOD)):
            if self._device.is_full or step.apart:
                self._send()
            self._device.add_message(ask.Message(text=f"note {number}", writer=1033))

    def fill(self, step: ask.Fill) -> None:
        self._running()
        self._publish()
        blocks, used = self._running().blocks, 0
        for frame in (segments.framed_size([block]) for block in blocks):
            used = used + frame if journal.fits(frame, used) else frame
        counts = self._device.blocks_for(journal.SEGMENT_BYTES - used + step.over)
        if not counts or segments.framed_size(blocks) > MAX_FILLED:
            raise NotApplicable
        edge = f"{abs(step.over)} bytes {'past' if step.over > 0 else 'short of'}" if step.over else "at"
        self._tell(f"the device writes pad records, until a frame would end {edge} 64 MiB in its segment")
        for count in counts:
            self._device.add_pads(count - 1)  # the last is the commit record
            self._send(says_nothing=True)

    def skip(self, step: ask.Skip) -> None:
        self._publish()
        device, target = self._device, self._device.pick(step.back)
        if not 0 < target <= device.record_seq < target + step.distance - 1:
            raise NotApplicable
        self._tell(f"records {device.record_seq + 1} to {target + step.distance - 1} are lost")
        device.record_seq = target + step.distance - 1

    def _add(self, make: Callable[[], Record]) -> None:
        self._running()
        if self._device.is_full:
            self._send()
        self._tell(describe(make()))

    # Blocks.

    def tick(self, step: ask.Tick) -> None:
        if self.state.run is None or (step.commit and not self._device.pending):
            raise NotApplicable
        self._tell("the tick ends" if step.commit else "the block ends, with no commit record")
        self._send(commit=step.commit)

    def gap(self, step: ask.Gap) -> None:
        self._publish()
        run = self._running()
        self._tell(f"block {self._device.block_seq + 1} is lost")
        self._device.block_seq += 1
        self.state = self.state._replace(run=run._replace(gaps=run.gaps + 1))
        self._send()

    def invalid(self, step: ask.Invalid) -> None:
        # On a ring, a sequence of 0 means that the block is still being written.
        if step.field not in CORRUPTIONS or (step.field == "block sequence" and self.state.has_ring):
            raise NotApplicable
        self._publish()
        run, device = self._running(), self._device
        self._tell(f"a block with a message has a wrong {step.field}")
        device.add_message(ask.Message(text="in an invalid block"))
        device.commit()
        records, (*pad, block) = device.end_tick()
        offset, wrong = CORRUPTIONS[step.field]
        block = block[:offset] + wrong + block[offset + len(wrong) :]
        self.state = self.state._replace(run=run._replace(invalid=block, invalid_tick=records[0].tick))
        self.trial.call("drain.take", {"blocks": [each.hex() for each in (*pad, block)], "last": True})
        self._stop()
        self._new_boot(ask.Start())

    def _publish(self) -> None:
        if self.state.run and self._device.pending:
            self.tick(ask.Tick())

    def _send(self, *, commit: bool = True, says_nothing: bool = False) -> None:
        if commit:
            self._device.commit()
        run, (records, blocks), now = self._running(), self._device.end_tick(), self._clock.now(slack_s=-1)
        offered = () if says_nothing else tuple((record, now) for record in records)
        run = run._replace(
            blocks=(*run.blocks, blocks[-1]), records=run.records + offered, pads=run.pads + len(blocks) - 1
        )
        self.state = self.state._replace(run=run)
        reply = self.trial.call(
            "drain.take", {"blocks": [each.hex() for each in blocks]}, blame=runs.rule_of_taking(run)
        )
        if self.trial.judge(runs.take(run, reply), observed=partial(_in_words, reply)):
            raise Derailed
        if reply.get("behind") == 0 and sum(
            files.segment_sizes(self._directory).values()
        ) < segments.framed_size(run.blocks):
            self.state = self.state._replace(run=run._replace(ran_ahead=True))
        self._read_lines(is_final=False)

    def _read_lines(self, *, is_final: bool) -> None:
        self.state = self.state._replace(files=files.read_bus(self.trial.root))
        self.trial.judge(self._bus.judge(self.state.files, self._clock.now(slack_s=1), is_final=is_final))

    # Time and files.

    def clock(self, step: ask.Clock) -> None:
        self._publish()
        wall_ns, offset = self._clock.now()
        wall_ns = int(step.wall_ns or wall_ns) + step.by_us * 1000
        self._clock.set(Instant(wall_ns, offset if step.utc_offset_s is None else step.utc_offset_s))

    def midnight(self, step: ask.Midnight) -> None:
        self._publish()
        self._clock.pass_midnight(step.by_ms)

    def zone(self, step: ask.Zone) -> None:
        self._publish() if self._clock.is_set else self._stop()
        self._clock.move_to(step.name)

    def plant_text(self, step: ask.PlantText) -> None:
        name = journal.bus_name(self._clock.today) if step.file is None else step.file
        if not journal.BUS_NAME.fullmatch(name):
            raise NotApplicable
        self._stop()
        self._tell(f"with no drain running, {shown(ask.text_of(step))} is added to bus/{name}")
        (self.trial.root / "bus").mkdir(exist_ok=True)
        with open(self.trial.root / "bus" / name, "ab") as file:
            file.write(self._bus.inherit(name, ask.text_of(step)))
        self.state = self.state._replace(files=files.read_bus(self.trial.root))

    # Runs.

    def start_drain(self, step: ask.Start) -> None:
        self._stop()
        is_same_boot = step.same_boot and self._device.block_seq
        if not is_same_boot:
            self._new_boot(step)
        how = f" with --derive {step.derive}" if step.derive is not None else ""
        how += " and a ring of 4 KiB" if step.small_ring and not is_same_boot else ""
        how += ", once the ring has been closed" if step.late else ""
        self._tell(f"a drain starts on {'the same' if is_same_boot else 'a new'} boot{how}")
        self._start(step)

    def stop(self, step: ask.Stop) -> None:
        if self.state.run is None:
            raise NotApplicable
        self._stop()

    def terminate(self, step: ask.Terminate) -> None:
        if self.state.run is None or self.state.run.is_late or not self.state.has_ring:
            raise NotApplicable
        self._publish()
        # Until it has taken a block, it may not have set its signal handlers.
        self.state = self.state._replace(
            run=self._running()._replace(is_terminated=bool(self._running().blocks))
        )
        self._stop()

    def layout(self, step: ask.Layout) -> None:
        if not self.trial.can("ring", ring.LAYOUT_VERSION):
            raise NotApplicable
        self._stop()
        self._tell(f"a drain starts on a ring of layout {step.version}")
        self.trial.call(
            "drain.start", {"boot": "f" * 16, "tz": "UTC", "ring_bytes": 4096, "layout": step.version}
        )
        reply = self.trial.call("drain.stop")
        self.trial.judge(runs.start_on_another_layout(reply), observed=partial(_in_words, reply))
        self._new_boot(ask.Start())

    @property
    def _directory(self) -> Path:
        return self.trial.root / journal.boot_name(self.state.boot)

    def _new_boot(self, step: ask.Start) -> None:
        # Each boot's id is below the last one's, so that nothing works by their order.
        boot = FIRST_BOOT - self._boots if step.boot is None else int(step.boot, 16)
        self._boots += 1
        self._device, self._audit = Device(boot, 4096 if step.small_ring else RING_BYTES), Audit()
        self.state = self.state._replace(boot=boot, stored=())

    def _running(self) -> Run:
        return self.state.run or self._start(ask.Start())

    def _start(self, step: ask.Start) -> Run:
        trial, device, has_ring = self.trial, self._device, self.state.has_ring
        request: dict[str, object] = {"boot": self._directory.name, "tz": self._clock.zone_for_run(step.dusk)}
        request |= {} if step.derive is None else {"derive": step.derive}
        request |= {"ring_bytes": device.ring.data_bytes, "late": step.late} if has_ring else {}
        if not self._clock.is_set:
            trial.skip(
                "the target's clock cannot be set, and it missed a staged midnight", references.SAME_FILE
            )
        self._logged = len(files.read_file(self._directory / "console.log"))
        self._bus.hand_over()
        reply = trial.call("drain.start", request)
        if trial.judge(runs.start(reply), observed=reply.__str__):
            raise Derailed
        run = Run(selections.parse(step.derive), step.late and has_ring, self._clock.knows_offset)
        self.state = self.state._replace(run=run)
        if not device.block_seq and step.boot is None:
            device.add_boot(self._clock.now().wall_ns)
        return run

    def _stop(self) -> None:
        if self.state.run is None:
            return
        self._tell("the drain gets SIGTERM" if self.state.run.is_terminated else "the drain stops")
        if self._device.pending:
            self._send()
        before, run = self.state, self._running()
        reply = self.trial.call("drain.stop", {"signal": True} if run.is_terminated else {})
        self._read_lines(is_final=True)
        console = files.read_file(self._directory / "console.log")[self._logged :]
        left = runs.Left(files.read_segments(self._directory), console)
        self.state = self.state._replace(run=None, stored=segments.stored_blocks(run, left.segments))
        if "counters" not in reply.fields:
            self.trial.skip("the drain reports no counters", report.REFUSED, report.MESSAGES, report.GAPS)
        clauses = runs.stop(before, run, reply, left, self._bus, self._audit)
        self.trial.judge(clauses, observed=partial(_in_words, reply))
        if runs.gave_up(before, run, left):
            raise Derailed

    steps = performed_by(message, record, raw, sample, flood, fill, skip, tick, gap, invalid)
    steps |= performed_by(clock, midnight, zone, plant_text, start_drain, stop, terminate, layout)


class RingDriver(DrainDriver):
    """The reference's harness has no ring, so these trials go to its command."""

    name = "drain.ring"
    wants = "ring"


def _in_words(reply: Reply) -> str:
    return (
        f"the drain {ending(reply['exit'])}: {shown(reply.get('log'))}"
        if "exit" in reply.fields
        else str(reply)
    )
