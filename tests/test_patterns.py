"""The schemas are for validators in any language, whose regular expressions differ."""

import json
import os
import re
import subprocess

import pytest

import busschemas

SAMPLES = ["", " ", "\x0b", "\t\x0b\f", "a", "0", "é", "agent-0-1", "task-a1", "00000000000000ff", "-1"]
WITH_AJV = """
const Ajv = require(process.argv[1] + "/dist/2020");
const [schemas, patterns, samples] = JSON.parse(require("fs").readFileSync(0, "utf8"));
const compile = (schema) => new Ajv({strict: false, validateFormats: false}).compile(schema);
schemas.forEach(compile);
console.log(JSON.stringify(patterns.map((pattern) => compile({pattern})).map((fits) => samples.map((s) => fits(s)))));
"""


def patterns_in(value):
    if isinstance(value, dict):
        yield from [value["pattern"]] if isinstance(value.get("pattern"), str) else []
        yield from value.get("patternProperties", {})
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from patterns_in(inner)


SCHEMAS = [busschemas.load(name) for name in busschemas.names()]
PATTERNS = sorted(set(patterns_in(SCHEMAS)))


def matches(engine):
    return [[engine.search(pattern, each) is not None for each in SAMPLES] for pattern in PATTERNS]


def test_re2_reads_each_pattern_as_python_does():
    assert len(PATTERNS) > 10
    assert matches(pytest.importorskip("re2")) == matches(re)


def test_ajv_compiles_each_schema_and_reads_each_pattern_as_python_does():
    if not (ajv := os.environ.get("BUSSPEC_AJV")):
        pytest.skip("set BUSSPEC_AJV to the folder of the npm package ajv, version 8")
    given = json.dumps([SCHEMAS, PATTERNS, SAMPLES])
    done = subprocess.run(["node", "-e", WITH_AJV, ajv], input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == matches(re)
