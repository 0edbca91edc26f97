"""argparse, held to the standard of `arguments`."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from busref import arguments


class Flags(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None = None) -> None:
        super().__init__(f"busref {command}", description=description, allow_abbrev=False)
        self._command = command

    def error(self, message: str) -> NoReturn:
        raise arguments.misuse(self._command, message)

    def parse_intermixed_args(self, args: Sequence[str]) -> argparse.Namespace:  # type: ignore[override]
        takes_value = {word: action.nargs != 0 for word, action in self._option_string_actions.items()}
        try:
            pairs = list(arguments.paired(args, takes_value))
        except ValueError as error:
            self.error(str(error))
        flags = [flag if value is None else f"{flag}={value}" for flag, value in pairs if flag]
        operands = [str(value) for flag, value in pairs if not flag]
        return self.parse_args([*flags, "--", *operands] if operands else flags)
