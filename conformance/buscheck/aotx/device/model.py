"""The model of a device: it turns each step into calls, and hands them to their judge."""

from collections.abc import Iterator

from buscheck.aotx.device import batches, drained, steps
from buscheck.aotx.device.appends import Appends
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Model, NotApplicable
from busspec.aotx.device import append as spec
from busspec.aotx.device import latitude
from busspec.aotx.messages import FIRST_AGENT

MAX_TIMES = 100_000


class DeviceModel(Model):
    name = "device"
    plain = steps.PLAIN

    def start(self) -> None:
        self.trial.open()
        described = self.trial.call("device.describe")
        if not described.ok:
            raise self.trial.connection.link.trouble("refused to describe itself")
        self.batch_limit: int = described.get("batch", 2)
        self.device = Appends(self.trial, described["slots"])

    def apply(self, step: Step) -> None:
        {"append": self._append, "batch": self._batch, "reboot": self._reboot, "drain": self._drain}[
            step["op"]
        ](step)

    @classmethod
    def simpler(cls, step: Step) -> Iterator[Step]:
        yield from steps.nearly_plain(step)
        yield from super().simpler(step)
        yield from steps.smaller(step)

    def _call(self, step: Step) -> spec.Call:
        return steps.call_of(step, self.device.slots, list(self.device.messages))

    def _append(self, step: Step) -> None:
        call, times = self._call(step), min(step.get("times", 1), MAX_TIMES)
        slots = f" (the device has {self.device.slots} slots)" if call.writer >= FIRST_AGENT + 32 else ""
        repeats = f", {times} times." if times > 1 else ""
        self.trial.say(f"Writer {call.writer}{slots} appends {steps.told(call)}{repeats}")
        for _ in range(times):
            self.device.append(call, aloud=times == 1)

    def _batch(self, step: Step) -> None:
        first = self._call(step)
        # Threads are under test here, so each message is one that a device has to accept from a real writer.
        doubtful = spec.objections(first, self.device.slots) or latitude.may_refuse(
            first, self.device.messages
        )
        if not self.trial.can("batch", *batches.RULES) or doubtful or not first.text.isalpha():
            raise NotApplicable
        writers = [steps.writer_id(each, self.device.slots) for each in step["writers"]]
        count = min(step["count"], self.batch_limit)
        self.trial.say(f"{count} threads append at once, as the writers {writers}: {steps.told(first)}.")
        batches.Batch(self.device, first, writers, count).judge()

    def _reboot(self, step: Step) -> None:
        self.trial.say("The device reboots.")
        self.device.reboot()

    def _drain(self, step: Step) -> None:
        self.trial.say("The drain renders the device's records.")
        for judgement in drained.judged([*self.device.earlier_boots, self.device.messages]):
            self.trial.check(*judgement)
