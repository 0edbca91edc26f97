"""`buscheck export`: the schemas, vectors, rules and steps as plain files."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

import busschemas
import busvectors
from buscheck import files
from buscheck.engine import catalog, typed_steps
from buscheck.errors import UsageError


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", help="created if need be; an earlier export is replaced")


def main(arguments: Namespace) -> int:
    directory = Path(arguments.directory)
    rules = [rule._asdict() for rule in catalog.rules().values()]
    files.write_text(directory / "rules.json", json.dumps(rules, indent=2) + "\n")
    for folder, package in (("schemas", busschemas), ("vectors", busvectors)):
        for name in package.names():
            text = (package.DIRECTORY / f"{name}.json").read_text(encoding="utf-8")
            files.write_text(directory / folder / f"{name}.json", text)
    for name in catalog.profiles():
        schema = typed_steps.file_schema(name, catalog.drivers()[name].steps)
        files.write_text(directory / "steps" / f"{name}.json", json.dumps(schema, indent=2) + "\n")
    try:
        for profile in catalog.profiles().values():
            if profile.export:
                profile.export(directory)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
    counts = f"{len(busschemas.names())} schemas, {len(busvectors.names())} files of vectors"
    print(f"Wrote {counts} and {len(rules)} rules to {directory}")
    return 0
