"""The flags that name a target, shared by `run` and `replay`."""

from argparse import ArgumentParser, Namespace

from buscheck.targets.base import Target
from buscheck.targets.kinds import KINDS, OPTIONS
from buscheck.targets.stream import Remote


def add(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("target (the reference, if none is given)")
    for table in (KINDS, OPTIONS):
        for name, flag in table.items():
            group.add_argument(f"--{name}", dest=name, metavar=flag.metavar, help=flag.help)
    defaults = f"{Target.timeout:g}, or {Remote.timeout:g} with --tcp and --serial"
    group.add_argument(
        "--timeout", type=float, metavar="SECONDS", help=f"for each reply (default: {defaults})"
    )


def given(arguments: Namespace) -> dict[str, str]:
    return {name: vars(arguments)[name] for name in (*KINDS, *OPTIONS) if vars(arguments)[name] is not None}
