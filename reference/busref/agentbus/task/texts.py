"""The texts that the commands of Tasks and of Task Graphs are given."""

from collections.abc import Iterable

from busref import arguments, streams
from busref.agentbus import commandline
from busref.arguments import REQUIRED, Flag, Given
from busspec.agentbus import records
from busspec.agentbus.records import Record
from busspec.agentbus.task import record
from busspec.refusal import Refused

SPEC = commandline.text_flags("spec", "the specification")
REVIEW = (
    Flag("decision", "REVIEW_APPROVED or CHANGES_REQUESTED", REQUIRED),
    *commandline.text_flags("feedback", "what has to change"),
    Flag("evidence", "a JSON object to keep with the review"),
)


def require_utf8(flags: Iterable[Flag], given: Given) -> None:
    try:
        arguments.require_utf8(flags, given)
    except Refused as refusal:
        raise record.conflict(str(refusal)) from None


def text(given: Given, name: str) -> str:
    """A text from `--NAME`, or from the file that `--NAME-file` names."""
    if not (path := commandline.file_of(given, name)):
        return str(getattr(given, name))
    limit = record.MAX_BYTES["specification" if name == "spec" else name]
    read = commandline.read_text(
        path, limit, lambda file: record.conflict(f"{file} is over {limit >> 10} KiB")
    )
    if not read.removeprefix("\ufeff").strip():
        raise Refused("bad-value", f"{streams.name_of(path)} is empty")
    return read


def evidence(given: Given) -> Record | None:
    try:
        return records.parse(given.evidence.encode()) if given.evidence else None
    except ValueError as error:
        raise Refused("bad-value", f"--evidence cannot be used: {error}") from None
