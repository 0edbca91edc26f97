"""Every profile: each `buscheck/FAMILY/NAME/profile.py` holds one, as `PROFILE`."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from buscheck.engine.profile import Check, Profile
from buscheck.engine.trial import Driver
from busspec.rules import Rule


@cache
def profiles() -> dict[str, Profile]:
    files = sorted(Path(__file__).parent.parent.glob("*/*/profile.py"))
    found = (import_module(f"buscheck.{file.parts[-3]}.{file.parts[-2]}.profile").PROFILE for file in files)
    return {profile.name: profile for profile in found}


@cache
def rules() -> dict[str, Rule]:
    return {rule.id: rule for profile in profiles().values() for rule in sorted(profile.rules)}


@cache
def checks() -> dict[str, Check]:
    return {check.name: check for profile in profiles().values() for check in profile.checks}


@cache
def drivers() -> dict[str, type[Driver[Any]]]:
    """By the name that a replay file holds as its `model`."""
    aliases = {name: driver for profile in profiles().values() for name, driver in profile.aliases.items()}
    return aliases | {check.driver.name: check.driver for check in checks().values()}
