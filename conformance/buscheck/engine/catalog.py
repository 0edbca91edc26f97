"""Every profile: each `buscheck/FAMILY/NAME/profile.py` holds one, as `PROFILE`."""

from functools import cache
from importlib import import_module
from pathlib import Path

from buscheck.engine.profile import Check, Profile
from buscheck.engine.trial import Model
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
def models() -> dict[str, type[Model]]:
    return {check.model.name: check.model for check in checks().values()}
