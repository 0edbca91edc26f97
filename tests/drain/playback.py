"""A harness that answers with what aotx's drain was recorded to write.

The vector to play is named by the environment variable RECORDING.
"""

import json
import os
from pathlib import Path

import busvectors
from buscheck.aotx.drain.scenarios.vectors import file_bytes
from busspec.aotx.records import pack_frame, unpack_block


class Playback:
    def __init__(self):
        self.case = {case["id"]: case for case in busvectors.load("drain/recorded")["cases"]}[
            os.environ["RECORDING"]
        ]
        before = file_bytes(self.case["before"])
        self.unwritten = {
            name: [line + b"\n" for line in data[len(before.get(name, b"")) :].split(b"\n")[:-1]]
            for name, data in file_bytes(self.case["after"]).items()
        }
        self.runs = iter(self.case["runs"])

    def handle(self, request):
        reply = {"ok": True}
        match request["op"]:
            case "hello":
                reply |= {
                    "name": "aotx",
                    "version": "recorded",
                    "profiles": ["drain"],
                    "capabilities": ["clock"],
                }
            case "open":
                self.root = Path(request["root"])
            case "drain.start":
                self.run = next(self.runs)
                for name in ("bus", request["boot"]):
                    (self.root / name).mkdir(exist_ok=True)
            case "drain.take":
                self.take(bytes.fromhex(request["blocks"][-1]))
            case "drain.stop":
                # The model numbers the blocks itself, with no gaps.
                reply["counters"] = self.run["counters"] | {"gaps": 0}
        return reply

    def take(self, block):
        with open(self.root / self.run["boot"] / "seg-000000.seg", "ab") as segment:
            segment.write(pack_frame(block))
        origins = {(record.tick, f"{record.boot:016x}") for record in unpack_block(block)[1]}
        for name, lines in self.unwritten.items():
            with open(self.root / "bus" / name, "ab") as file:
                while lines and ((body := json.loads(lines[0])["body"])["tick"], body["boot"]) in origins:
                    file.write(lines.pop(0))
