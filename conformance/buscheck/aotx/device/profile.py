"""The `device` profile."""

from buscheck.aotx.device import crashes, scenarios
from buscheck.aotx.device.driver import DeviceDriver
from buscheck.aotx.device.scenarios import kit
from buscheck.engine.profile import Profile, searches

SEARCHES = searches(DeviceDriver, scenarios.CHECKS.aims, (200, 1600, 32_000), checks=1)
TRAFFIC = (820_000, 4_600_000, 120_000_000)
"""Bytes on the line at each budget. The last is extrapolated from the other two."""
PROFILE = Profile(scenarios.CHECKS, SEARCHES, crashes.CHECKS, export=kit.export, traffic=TRAFFIC)
