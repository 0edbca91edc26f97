"""A drain written from the documents alone, which chooses otherwise than the reference wherever they let it.

It fills holes in the numbering, forgets exactly at 65,536 records, remembers derived lines and earlier runs,
drops a torn line, starts a segment for each block, words and spells lines in its own way, and refuses all
that it may. It shares only the byte layouts with the spec.
"""

import json
import math
import struct
from collections import defaultdict
from datetime import datetime, timedelta, timezone
from pathlib import Path

import google_crc32c

from busspec.aotx.records import pack_frame, unpack_block
from busspec.refusal import Refused

KINDS = [None, "finding", "rank", "question", "answer", "handoff", "cost", "note"]
PROVENANCES = [None, "computed", "fetched", "recalled", "testimony"]
SELECTIONS = {5: "console", 9: "note", 12: "bus", 15: "bus", 19: "bus", 20: "bus"}


def name_of(writer):
    if writer < 4:
        return ["system", "feeder", "restore", "console"][writer]
    return f"agent-{writer - 1024}" if 1024 <= writer < 1280 else None


class Literal:
    def handle(self, request):
        try:
            return {"ok": True, **(getattr(self, request["op"].removeprefix("drain."))(request) or {})}
        except Refused:
            return {"ok": False, "error": "refused"}

    def hello(self, request):
        return {"name": "literal", "version": "1", "profiles": ["drain"], "capabilities": ["clock"]}

    def open(self, request):
        self.root, self.boot = Path(request["root"]), None

    def clock(self, request):
        self.now = int(request["wall_ns"]), timezone(timedelta(seconds=request["utc_offset_s"]))

    def start(self, request):
        if request["boot"] != self.boot:
            self.boot, self.known = request["boot"], {}
        self.derive = request.get("derive", "console,note,bus").split(",")
        self.sample, self.used, self.console = None, {}, b""
        (self.root / self.boot).mkdir(exist_ok=True)
        (self.root / "bus").mkdir(exist_ok=True)

    def take(self, request):
        for block in map(bytes.fromhex, request["blocks"]):
            if block[6] != 1:
                _, records = unpack_block(block)
                directory = self.root / self.boot
                with open(directory / f"seg-{len(list(directory.glob('*.seg'))):06d}.seg", "wb") as segment:
                    segment.write(pack_frame(block, google_crc32c.value))
                for record in records:
                    self.render(record)

    def stop(self, request):
        with open(self.root / self.boot / "console.log", "ab") as log:
            log.write(self.console.removeprefix(b"\n") + b"\n" * bool(self.console))

    def render(self, record):
        if record.type == 2 and len(record.body) >= 8:
            self.sample = struct.unpack_from("<Q", record.body)[0]
        if SELECTIONS.get(record.type) not in self.derive or not (name := name_of(record.writer)):
            return
        if record.type == 5:
            self.console += b"\n" * (not record.flags & 2) + bytes(max(byte, 32) for byte in record.body)
        if record.type in (5, 9):
            if (text := record.body.decode(errors="replace")).strip():
                self.write(record, name, 0, "note", {"text": text})
        elif len(record.body) >= 32:
            (self.message if record.type == 12 else self.event)(record, name)

    def event(self, record, name):
        a, b, c, d, e, f, ticks = struct.unpack_from("<6IQ", record.body)
        text = record.body[32 : 32 + f].decode(errors="replace")
        if record.type == 19 and text.strip():
            done = {"path": f"task {a}", "status": "ready", "note": text}
            self.write(record, name, 0, *(("handoff", done) if c == 4 else ("note", {"text": f"state {c}"})))
        elif record.type == 20:
            spawned = f"agent {a} spawned role {b} parent {c} state {d} turn {f} ticks {ticks}"
            self.write(record, name, 0, "note", {"text": spawned if e == 1 else "an agent event"})
        elif record.type == 15 and b in (2, 3):
            done = f"sequence done slot {a} role {ticks % 2**32} prompt {c} sampled {d} ticks {e + (f << 32)}"
            self.write(record, "system", 0, "note", {"text": done if b == 2 else "stopped"})

    def message(self, record, name):
        kind, provenance, wanted, re, corrects, score, length = struct.unpack_from("<BB2xIQQfI", record.body)
        text = record.body[32 : 32 + length].decode(errors="replace")
        first, split, second = text.partition("\n")
        if not (1 <= kind <= 7 and wanted and text.strip() and length <= len(record.body) - 32):
            return
        if provenance not in ((1, 2, 3, 4) if kind == 1 else (0,)):
            return
        if kind == 2 and not (0 <= score <= 1 and math.copysign(1, score) > 0):
            return
        type, target = KINDS[kind], self.find(record, re)
        body = {
            "finding": {"claim": text, "provenance": PROVENANCES[provenance]},
            "rank": {"re": target and target[0], "score": score, "basis": text},
            "answer": {"re": target and target[0], "text": text},
            "handoff": {"path": first, "status": second if second in ("ready", "blocked") else "draft"},
            "cost": {"consumed": first, "produced": second if split else "not stated"},
        }.get(type, {"text": text})
        if type in ("rank", "answer") and not target:
            type, body = "note", {"text": f"{type} of record {re}, which is missing: {text}"}
        elif type == "rank" and target[1] not in ("finding", "handoff"):
            type, body = "note", {"text": f"rank of a {target[1]}: {text}"}
        if corrected := self.find(record, corrects):
            body |= {"corrects": [corrected[0]], "reason": "superseded"}
        elif corrects:
            body["unresolved"] = [corrects]
        self.write(record, name, wanted, type, body)

    def find(self, record, seq):
        return self.known.get(seq) if record.seq - seq < 65_536 else None

    def write(self, record, name, wanted, type, body):
        ts = datetime.fromtimestamp(self.now[0] // 1000 / 1e6, self.now[1]).isoformat(timespec="milliseconds")
        path = self.root / "bus" / f"{ts[:10]}-aotx.jsonl"
        used = self.numbers(path)[name]
        seq = wanted or 1
        while seq in used:
            seq += 1
        used.add(seq)
        self.known[record.seq] = f"{name}-{seq}", type
        body |= {"id": f"{name}-{seq}"} if type == "finding" else {}
        lag = None if self.sample is None else (self.now[0] - self.sample) / 1e6
        line = {"body": {"lag_ms": lag, "boot": f"{record.boot:016X}", "tick": record.tick, **body}}
        line |= {
            "type": type,
            "ts": ts.replace("+00:00", "Z"),
            "seq": seq,
            "agent": name,
            "run": "aotx",
            "v": 1,
        }
        with open(path, "a") as file:
            print(json.dumps(line | ({"req": ["msg-relations"]} if "corrects" in body else {})), file=file)

    def numbers(self, path):
        if path not in self.used:
            self.used[path] = used = defaultdict(set)
            lines = path.read_bytes().split(b"\n") if path.exists() else [b""]
            is_whole = lines[-1].endswith(b"}}")
            path.write_bytes(b"".join(line + b"\n" for line in (lines if is_whole else lines[:-1])))
            for line in lines:
                try:
                    used[json.loads(line)["agent"]].add(json.loads(line)["seq"])
                except (ValueError, KeyError):
                    continue
        return self.used[path]
