"""A planted fault for each contract, in a module named for its group. One that goes unnoticed shows an empty proof.

A module's `HIDDEN` faults are those that CrossHair cannot find. They must not pass for proved.
"""

import pkgutil
from importlib import import_module

from proofs.planting import Fault


def _table(name: str) -> dict[str, Fault]:
    return {
        f"{group.name}.{contract}": fault
        for group in pkgutil.iter_modules(__path__)
        for contract, fault in getattr(import_module(f"{__name__}.{group.name}"), name, {}).items()
    }


FAULTS, HIDDEN = _table("FAULTS"), _table("HIDDEN")
