"""The C kit by itself: how it builds, how big it is, and what it makes of any line."""

import json
import re
from pathlib import Path

import pytest

from busspec.aotx.device import batch, wire
from busspec.aotx.device.state import Call
from busspec.aotx.messages import unpack_message
from busspec.aotx.records import unpack_record
from tests.device.builds import KIT, make, needs, run

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-ffreestanding", "-c"]
CORTEX_M3 = ["arm-none-eabi-gcc", "-std=c99", "-mcpu=cortex-m3", "-mthumb", *STRICT]
NOTE = {"op": "device.append", **wire.to_fields(Call(1024, 7, b"hello"))}

pytestmark = needs("cc", "make")


@pytest.fixture(scope="module")
def answer(tmp_path_factory):
    host = make("host", tmp_path_factory.mktemp("host"))

    def answer(*lines):
        lines = [line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines]
        started, *replies = map(json.loads, run(host, input=b"\n".join(lines) + b"\n").splitlines())
        assert started == {"event": "started"}
        return replies

    return answer


@pytest.mark.parametrize(
    "compiler",
    [
        pytest.param(words.split(), marks=needs(words.split()[0], "nm"), id=words)
        for words in ["gcc -std=c99", "clang -std=c99", "g++ -std=c++11", "clang++ -xc++ -std=c++20"]
    ],
)
def test_compiles_cleanly_and_calls_nothing(compiler, tmp_path):
    run(*compiler, *STRICT, "-O2", "-fno-stack-protector", KIT / "buscheck.c", "-o", tmp_path / "kit.o")
    assert run("nm", "--undefined-only", tmp_path / "kit.o") == ""


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("level", ["-O0", "-Os", "-O2"])
def test_fits_a_cortex_m3(level, tmp_path):
    (tmp_path / "use.c").write_text(f'#include "{KIT}/buscheck.c"\nbuscheck_kit kit;\n')
    run(*CORTEX_M3, level, "-fstack-usage", "use.c", cwd=tmp_path)
    code, data, zeroed = map(int, run("arm-none-eabi-size", tmp_path / "use.o").split()[6:9])
    # Nothing recurses, so all frames together bound the stack.
    frames = re.findall(r"\t(\d+)\t(\w+)", (tmp_path / "use.su").read_text())
    assert {kind for _, kind in frames} == {"static"}
    assert code + data <= 8 * 1024
    assert data + zeroed + sum(int(size) for size, _ in frames) <= 2 * 1024
    assert run("arm-none-eabi-nm", "--undefined-only", tmp_path / "use.o") == ""


def test_every_field_arrives(answer):
    call = Call(1279, 2, bytes(range(96, 256)), 0, 2**64 - 1, 0x0102030405060708, 0.375, 2**63 + 5)
    _, read = answer(
        {"op": "device.append", **wire.to_fields(call), "id": 1},
        {"seq": wire.hex64(1), "id": 2, "op": "device.read"},
    )
    record = unpack_record(bytes.fromhex(read["record"]))
    kind, text, _, *rest = unpack_message(record.body)
    assert Call(record.writer, kind, text, *rest, record.tick) == call


def test_a_batch_stands_for_the_calls_that_the_spec_lists(answer):
    first = Call(0, 7, b"abc", tick=2**64 - 2)
    request = {"id": 1, "op": "device.batch", **wire.to_fields(first), "count": 5}
    reads = [{"id": 2, "op": "device.read", "seq": wire.hex64(seq)} for seq in range(1, 6)]
    _, *replies = answer({**request, "writers": "0000000100000400"}, *reads)
    records = [unpack_record(bytes.fromhex(reply["record"])) for reply in replies]
    seen = {(record.writer, unpack_message(record.body).text, record.tick) for record in records}
    assert seen == {(call.writer, call.text, call.tick) for call in batch.calls(first, [1, 1024], 5)}


@pytest.mark.parametrize(
    "line",
    [
        b'\xef\xbb\xbf{"id":7,"op":"open"}\r',
        b' \t{ "op" : "open" , "id" : 7 } ',
        b'{"root":"C:\\\\a\\"},\\\\","id":7,"op":"open"}',
        b'{"later":[{"id":1,"op":"x"},[],null,-1.5e3],"id":7,"op":"open"}',
        b'{"id":7,"op":"open","root":"' + b"x" * 100_000 + b'"}',
        b'{"id":7,"op":"open","' + b"id" * 50 + b'":1,"i":2,"":3}',
    ],
    ids=["bom-and-crlf", "spaces", "escapes", "nested", "long", "other-keys"],
)
def test_any_spelling_of_a_request_is_understood(answer, line):
    assert answer(line) == [{"id": 7, "ok": True}]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"writer": 2**32}, "over 32 bits"),
        ({"writer": -1}, "wrong type"),
        ({"writer": "1"}, "wrong type"),
        ({"writer": 1.5}, "not a JSON object"),
        ({"text": "abc"}, "half a byte"),
        ({"text": "zz"}, "not hexadecimal"),
        ({"text": "00" * (wire.MAX_TEXT_BYTES + 1)}, "too long"),
        ({"tick": "0" * 17}, "too long"),
        ({"op": "device.batch", "count": 2}, "needs writers"),
        ({"op": "device.batch", "count": 65, "writers": "00000000"}, "within the limit"),
        ({"op": "device.batch", "count": 2, "writers": "00000000" * (batch.MAX_WRITERS + 1)}, "too long"),
    ],
)
def test_a_bad_request_is_named_and_not_run(answer, change, cause):
    bad, good = answer({"id": 1, **NOTE, **change}, {"id": 2, **NOTE})
    assert (bad["id"], bad["error"]) == (1, "broken")
    assert cause in bad["detail"]
    assert good == {"id": 2, "ok": True, "seq": wire.hex64(1)}


def test_the_largest_values_are_taken(answer):
    text, writer = answer(
        {"id": 2**64 - 1, **NOTE, "text": "61" * wire.MAX_TEXT_BYTES}, {"id": 0, **NOTE, "writer": 2**32 - 1}
    )
    assert text == {"id": 2**64 - 1, "ok": True, "seq": wire.hex64(1)}
    assert writer == {"id": 0, "ok": False, "error": "refused"}


def test_noise_and_its_own_echo_get_no_reply(answer):
    assert answer(b"", b"AT+GMR", b"\0\xff{", {"id": 1, "ok": True}, {"event": "started"}) == []


def test_other_verbs_are_unsupported(answer):
    assert answer({"id": 1, "op": "queue.send"}) == [{"id": 1, "ok": False, "error": "unsupported"}]


@needs("clang")
def test_fuzzing_under_the_sanitizers_finds_nothing(tmp_path):
    sanitize = ["clang", "-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    runtime = Path(run("clang", "-print-resource-dir").strip())
    if not any(runtime.rglob("libclang_rt.fuzzer*")):
        pytest.skip("needs clang's sanitizer runtime (libclang-rt-dev)")
    run(*sanitize, "-I", KIT, Path(__file__).parent / "fuzz.c", KIT / "buscheck.c", "-o", tmp_path / "fuzz")
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    seeds = [
        {"op": "hello", "x": [{"a": '\\"'}]},
        {"op": "device.describe"},
        {"op": "device.refusals"},
        {"op": "device.read", "seq": "f" * 16},
        {**NOTE, "text": "61" * wire.MAX_TEXT_BYTES, "writer": 2**32 - 1},
        {**NOTE, "op": "device.batch", "count": 16, "writers": "00000400" * batch.MAX_WRITERS},
    ]
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_text(json.dumps({"id": 2**64 - 1, **seed}) + "\n")
    run(tmp_path / "fuzz", corpus, "-seed=1", "-runs=40000", "-max_len=1200", cwd=tmp_path)
