"""The `device` profile."""

from buscheck.aotx.device import crashes, scenarios
from buscheck.aotx.device.driver import DeviceDriver
from buscheck.aotx.device.scenarios import kit
from buscheck.engine.profile import Profile, searches

SEARCHES = searches(DeviceDriver, scenarios.CHECKS.aims, (200, 1600, 32_000), checks=1)
PROFILE = Profile(scenarios.CHECKS, SEARCHES, crashes.CHECKS, export=kit.export)
