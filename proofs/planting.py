"""Copies of the spec and the reference with one fault in them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
PACKAGES = (ROOT / "spec/busspec", ROOT / "reference/busref")


class Fault(NamedTuple):
    file: str
    """From the package's name on, as in `busspec/aotx/messages.py`."""
    right: str
    wrong: str


class CannotPlant(Exception):
    """The file no longer has the text that a fault replaces."""


@contextmanager
def planted(fault: Fault) -> Iterator[Path]:
    """A temporary folder that holds the fault's package, with the fault in it."""
    with TemporaryDirectory(prefix="busspec-proofs-") as folder:
        for package in (each for each in PACKAGES if fault.file.startswith(f"{each.name}/")):
            shutil.copytree(package, Path(folder, package.name), ignore=shutil.ignore_patterns("__pycache__"))
        file = Path(folder, fault.file)
        source = file.read_text(encoding="utf-8") if file.is_file() else ""
        if (count := source.count(fault.right)) != 1:
            raise CannotPlant(f"{fault.file} has {fault.right!r} {count} times, not once")
        file.write_text(source.replace(fault.right, fault.wrong), encoding="utf-8")
        yield Path(folder)
