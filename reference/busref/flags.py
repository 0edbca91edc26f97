"""Command-line flags, refused the way that everything else is."""

import argparse
from typing import NoReturn

from busspec.refusal import Refused


class Flags(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None = None) -> None:
        super().__init__(
            f"busref {command}",
            description=description,
            allow_abbrev=False,
            # A fixed width saves importing shutil to measure the terminal.
            formatter_class=lambda prog: argparse.HelpFormatter(prog, width=100),
        )

    def error(self, message: str) -> NoReturn:
        raise Refused("usage", f"{message}; see `{self.prog} --help`")


def joined(words: list[str]) -> list[str]:
    """Attach each value to its flag, since argparse would take the value `-x` for a flag of its own."""
    result: list[str] = []
    for word in words:
        waiting = result and result[-1].startswith("--") and "=" not in result[-1] and result[-1] != "--help"
        if waiting and not word.startswith("--"):
            result[-1] += f"={word}"
        else:
            result.append(word)
    return result
