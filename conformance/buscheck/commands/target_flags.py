"""The flags that name a target, shared by `run` and `replay`."""

from argparse import ArgumentParser, Namespace

from buscheck.engine.plan import DEFAULT_TIMEOUT
from buscheck.targets.kinds import KINDS, OPTIONS


def add(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("target (the reference, if none is given)")
    for table in (KINDS, OPTIONS):
        for name, flag in table.items():
            group.add_argument(f"--{name}", dest=name, metavar=flag.metavar, help=flag.help)
    group.add_argument(
        "--timeout", type=float, metavar="SECONDS", help=f"for each reply (default: {DEFAULT_TIMEOUT:g})"
    )


def given(arguments: Namespace) -> dict[str, str]:
    return {name: vars(arguments)[name] for name in (*KINDS, *OPTIONS) if vars(arguments)[name] is not None}
