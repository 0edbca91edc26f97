"""Reading the vectors that hold whole runs of a drain."""

import busvectors
from buscheck.aotx.drain.driver.steps import Clock, PlantText, Raw, Start, Stop, Tick
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.typed_steps import Record, script
from busspec.aotx.drain.judges.verdicts import Json
from busspec.aotx.records import BLOCK_HEADER_BYTES, RECORD_BYTES, unpack_block


def block_bytes(block: Json) -> bytes:
    records = (bytes.fromhex(record).ljust(RECORD_BYTES, b"\0") for record in block["records"])
    return bytes.fromhex(block["header"]).ljust(BLOCK_HEADER_BYTES, b"\0") + b"".join(records)


def file_bytes(files: dict[str, list[str]]) -> dict[str, bytes]:
    return {name: "".join(lines).encode() for name, lines in files.items()}


def steps_of(case: Json) -> list[Step]:
    """A vector's input as a trial. A target whose clock cannot be set plays it at the present time."""
    steps: list[Record] = [PlantText("".join(lines), file=name) for name, lines in case["before"].items()]
    boot = None
    for run in case["runs"]:
        steps += [
            Clock(0, run["wall_ns"], run["utc_offset_s"]),
            Start(run["boot"] == boot, case["derive"], run["boot"]),
        ]
        for block in run["blocks"]:
            steps += [
                Clock(0, block["wall_ns"], block["utc_offset_s"]),
                *map(Raw, block["records"]),
                Tick(commit=False),
            ]
        steps.append(Stop())
        boot = run["boot"]
    return script(*steps)


def a_device_could_write(case: Json) -> bool:
    """Other drains are not held to records that are out of order, or at odds with their block."""
    for run in case["runs"]:
        last_seq, boot = 0, int(run["boot"], 16)
        for header, records in (unpack_block(block_bytes(block)) for block in run["blocks"]):
            for record in records:
                if record.seq <= last_seq or (record.boot, record.tick) != (boot, header.tick):
                    return False
                last_seq = record.seq
    return True


def play_examples(explorer: Explorer) -> None:
    # The other eight lines are written on the way to these two.
    for case in busvectors.load("drain/examples")["cases"]:
        if case["id"] in ("correction", "task-done"):
            explorer.play(steps_of(case))


def play_recorded(explorer: Explorer) -> None:
    cases = list(filter(a_device_could_write, busvectors.load("drain/recorded")["cases"]))
    if starts_are_slow(explorer):
        cases = explorer.budget(explorer.random.sample(cases, 8), cases, cases)
    for case in cases:
        explorer.play(steps_of(case))


def starts_are_slow(explorer: Explorer) -> bool:
    """On a real ring, each run is a new process."""
    return "ring" in explorer.connection.best_for(explorer.driver.wants).hello.capabilities
