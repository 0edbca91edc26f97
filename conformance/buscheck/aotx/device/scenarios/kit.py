"""What `buscheck export` writes for C: the kit, its examples, and the vectors as data."""

from pathlib import Path
from typing import Any

import buscheck
import busvectors
from buscheck import files
from busspec.aotx.device import wire

# A wheel carries conformance/harnesses under another name, beside the packages. An editable install reads
# the checkout, so that it never exports a stale copy.
_PACKAGES = Path(buscheck.__file__).parent.parent
SOURCES = _PACKAGES / ("harnesses" if _PACKAGES.name == "conformance" else "busharnesses") / "c"

_HEADER = """\
/* The vectors of device/append.json as C data, written by `buscheck export`. That file explains them. */
#ifndef BUSCHECK_VECTORS_H
#define BUSCHECK_VECTORS_H

#include "buscheck.h"

typedef struct buscheck_vector_append {{
    buscheck_message message;
    const char *record; /* up to the end of its text; NULL for a refusal */
    uint32_t record_length;
}} buscheck_vector_append;

typedef struct buscheck_vector {{
    const char *id, *rule;
    uint32_t least_slots, most_slots; /* the devices that it holds for */
    const buscheck_vector_append *appends; /* in order, from a fresh boot */
    uint32_t count;
}} buscheck_vector;

{arrays}
#define BUSCHECK_VECTOR_COUNT {count}

static const buscheck_vector buscheck_vectors[BUSCHECK_VECTOR_COUNT] = {{
{rows}}};

#endif
"""


def export(directory: Path) -> None:
    for path in (*SOURCES.glob("*"), *SOURCES.glob("examples/*")):
        if path.is_file():
            files.write_text(directory / "c" / path.relative_to(SOURCES), path.read_text(encoding="utf-8"))
    files.write_text(directory / "c" / "buscheck_vectors.h", _vectors_header())


def _vectors_header() -> str:
    cases = busvectors.load("device/append")["cases"]
    arrays, rows = [], []
    for case in cases:
        name = "buscheck_" + case["id"].replace("-", "_")
        appends = "".join(map(_append, case["appends"]))
        arrays.append(f"static const buscheck_vector_append {name}[] = {{\n{appends}}};\n")
        least, most = case["slots"]
        rows.append(
            f'    {{"{case["id"]}", "{case["rule"]}", {least}, {most}, {name}, {len(case["appends"])}}},\n'
        )
    return _HEADER.format(arrays="\n".join(arrays), count=len(cases), rows="".join(rows))


def _append(step: dict[str, Any]) -> str:
    call = wire.from_fields(step["call"])
    record = bytes.fromhex(step["record"] or "")
    return (
        f"    {{{{{call.writer}u, {call.kind}, {call.provenance}, {len(call.text)}, {_literal(call.text)},\n"
        f"      {call.score!r}f, {call.re_seq}ull, {call.corrects_seq}ull, {call.tick}ull}},\n"
        f"     {_literal(record) if record else 'NULL'}, {len(record)}}},\n"
    )


def _literal(data: bytes) -> str:
    pieces = [data[at : at + 24] for at in range(0, len(data), 24)]
    return "\n     ".join('"' + "".join(f"\\x{byte:02x}" for byte in piece) + '"' for piece in pieces) or '""'
