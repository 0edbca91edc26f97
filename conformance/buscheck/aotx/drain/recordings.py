"""Reading the vectors that hold whole runs of a drain."""

from buscheck.aotx.drain.verdicts import Json
from buscheck.engine.outcome import Step
from busspec.aotx.records import BLOCK_HEADER_BYTES, RECORD_BYTES, unpack_block


def block_bytes(block: Json) -> bytes:
    records = (bytes.fromhex(record).ljust(RECORD_BYTES, b"\0") for record in block["records"])
    return bytes.fromhex(block["header"]).ljust(BLOCK_HEADER_BYTES, b"\0") + b"".join(records)


def file_bytes(files: dict[str, list[str]]) -> dict[str, bytes]:
    return {name: "".join(lines).encode() for name, lines in files.items()}


def steps_of(case: Json) -> list[Step]:
    """A vector's input as a trial. A target whose clock cannot be set plays it at the present time."""
    steps: list[Step] = [
        {"op": "append", "file": name, "text": "".join(lines)} for name, lines in case["before"].items()
    ]
    boot = None
    for run in case["runs"]:
        start = {
            "op": "start",
            "boot": run["boot"],
            "derive": case["derive"],
            "same_boot": run["boot"] == boot,
        }
        steps += [_clock(run), start]
        for block in run["blocks"]:
            records = [{"op": "raw", "hex": record} for record in block["records"]]
            steps += [_clock(block), *records, {"op": "tick", "commit": False}]
        steps.append({"op": "stop"})
        boot = run["boot"]
    return steps


def _clock(at: Json) -> Step:
    return {"op": "clock", "wall_ns": at["wall_ns"], "utc_offset_s": at["utc_offset_s"]}


def a_device_could_write(case: Json) -> bool:
    """Other drains are not held to records that are out of order, or at odds with their block."""
    for run in case["runs"]:
        last_seq = 0
        for header, records in (unpack_block(block_bytes(block)) for block in run["blocks"]):
            for record in records:
                if record.seq <= last_seq or (record.boot, record.tick) != (
                    int(run["boot"], 16),
                    header.tick,
                ):
                    return False
                last_seq = record.seq
    return True
