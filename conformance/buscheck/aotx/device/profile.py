"""The `device` profile."""

from buscheck.aotx.device import crashes, scenarios
from buscheck.aotx.device.driver import DeviceDriver
from buscheck.aotx.device.scenarios import RULES, kit
from buscheck.engine.profile import Profile, searches
from busspec.aotx.device import batch

MACHINE = "buscheck.aotx.device.machine:DeviceMachine"
_ONE_THREAD = [rule for rule in RULES if rule not in batch.RULES]
_SEARCHES = searches(MACHINE, DeviceDriver, _ONE_THREAD, (160, 1600, 32_000), checks=1)

PROFILE = Profile(
    "device", RULES, [*scenarios.CHECKS, *_SEARCHES, *crashes.CHECKS], export=kit.export, machine=MACHINE
)
