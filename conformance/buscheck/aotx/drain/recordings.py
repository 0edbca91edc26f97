"""Reading the vectors that hold whole runs of a drain."""

from buscheck.aotx.drain.verdicts import Json
from busspec.aotx.records import BLOCK_HEADER_BYTES, RECORD_BYTES


def block_bytes(block: Json) -> bytes:
    records = (bytes.fromhex(record).ljust(RECORD_BYTES, b"\0") for record in block["records"])
    return bytes.fromhex(block["header"]).ljust(BLOCK_HEADER_BYTES, b"\0") + b"".join(records)


def file_bytes(files: dict[str, list[str]]) -> dict[str, bytes]:
    return {name: "".join(lines).encode() for name, lines in files.items()}
