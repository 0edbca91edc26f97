import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import busvectors
from busref.agentbus.session import choices
from busspec.agentbus import envelope, records, redaction
from busspec.agentbus.envelope import Failure
from busspec.agentbus.session import adapters, executables, record
from busspec.refusal import Refused

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=400)


def cases(name):
    return pytest.mark.parametrize(
        "case", busvectors.load(f"session/{name}")["cases"], ids=lambda case: case["id"]
    )


def streamed(pieces):
    return "".join(map(redaction.Stream().feed, pieces))


def accepts(parse, *arguments):
    try:
        parse(*arguments)
    except Failure:
        return False
    return True


@cases("redaction")
def test_redaction_wherever_a_chunk_ends(case):
    text = case["text"]
    assert redaction.redact(text) == redaction.redact(case["shown"]) == streamed(text) == case["shown"]
    assert {streamed([text[:at], text[at:]]) for at in range(len(text))} == {case["shown"]}


PARTS = ["token", "--", "Bearer", "authorization", "basic", "://", "\x1b[1m", "\x1b", *"=: \n\"'\\,@/x7é-["]


@SEEDED
@given(
    st.lists(st.sampled_from([*PARTS, "token=", 'token="', "--token ", "://x:"]), max_size=14).map("".join)
)
def test_a_stream_is_redacted_as_its_whole_text_is(text):
    assert streamed(text) == redaction.redact(text)
    if redaction.MARK not in text:
        assert redaction.holds_credential(text) == (redaction.redact(text) != text)


@pytest.mark.parametrize("label", ["token=", 'token="', "Bearer ", "--token ", "://me:"])
def test_a_value_longer_than_any_buffer_stays_hidden(label):
    assert streamed([label, *["x" * 50_000] * 4, "\nnext"]) == f"{label}[REDACTED]\nnext"


def test_an_excerpt_is_redacted_before_it_is_cut():
    assert redaction.excerpt("password=abcdefghijklmnop", 12) == "d=[REDACTED]"


def test_a_flag_labels_the_next_argument():
    words = ["--api-key", "abc", "--token", "--quiet", "token=abc", "abc"]
    assert redaction.redact_arguments(words) == [
        "--api-key",
        "[REDACTED]",
        *words[2:4],
        "token=[REDACTED]",
        "abc",
    ]


def test_an_error_is_redacted_and_keeps_only_its_facts():
    failure = Failure("SPAWN_FAILED", "token=abc", recoverable=True, details={"a": 1}, agent="", signal=None)
    assert envelope.failure("launch", failure) == {
        "ok": False,
        "command": "launch",
        "error": {
            "code": "SPAWN_FAILED",
            "message": "token=[REDACTED]",
            "recoverable": True,
            "details": '{"a":1}',
            "signal": None,
        },
    }
    assert envelope.error(Refused("unknown-agent", "who?"))["code"] == "INVALID_AGENT_CONFIG"


@cases("read")
def test_read(case):
    kept = choices.Kept(case["dropped"], case["kept"].encode())
    read = choices.read(kept, case["cursor"], case["maxLines"], case["maxBytes"])
    assert all(read[key] == case[key] for key in ("output", "nextCursor", "truncated")), read


@SEEDED
@given(st.text("a界é\n😀", max_size=30), st.integers(1, 3), st.integers(4, 9))
def test_paging_loses_nothing(text, lines, size):
    kept, pages, cursor = choices.add(choices.Kept(), text), [], 0
    while (read := choices.read(kept, cursor, lines, size))["output"]:
        assert len(read["output"].encode()) <= size and read["output"].count("\n") <= lines
        pages.append(read["output"])
        cursor = read["nextCursor"]
    assert "".join(pages) == text


def test_only_whole_characters_are_kept():
    assert choices.add(choices.Kept(), "界" * 30_000) == choices.Kept(24_465, "界".encode() * 21_845)


@cases("record")
def test_record(case):
    name = case["value"] and case["value"].get("id", "session_00000000")
    assert accepts(record.parse, records.pretty(case["value"]), name or "session_00000000") == case["valid"]


def test_a_socket_is_named_as_coordinate_agents_names_it():
    named = record.socket_name("/tmp/s-repro7547wj3d/r", "session_e07fd430b74f4984b0b874ece3b3bb96")
    assert named == "coordinate-agents-ad40ddf3d17c86678fbe97a7ec449fe20669cce0.sock"


@cases("user-config")
def test_user_config(case):
    assert accepts(executables.user_entry, json.dumps(case["value"]).encode(), "ann", "file") == case["valid"]


def test_command_and_arguments_are_chosen_apart():
    user = {"command": "theirs", "args": ["-u"]}
    assert choices.choose({"command": "ours"}, user, "last") == ("ours", "project", ["-u"])
    assert choices.choose({"args": []}, user, "last") == ("theirs", "user", [])
    assert choices.choose({}, {}, "last") == ("last", "adapter-default", [])


@pytest.mark.parametrize(
    ("name", "args", "session", "launch"),
    [
        ("codex-cli", ["-q"], ["-q", "-C", "/r"], ["-q", "-C", "/r", "go"]),
        ("antigravity-cli", [], ["--prompt-interactive"], ["--prompt-interactive", "go"]),
        ("generic-cli", [], [], ["go"]),
        ("generic-cli", ["{agent}:{lang}", "-p={prompt}"], ["ann:en", "-p=go"], ["ann:en", "-p=go"]),
    ],
)
def test_adapters(name, args, session, launch):
    adapter, activation = adapters.BUILT_IN[name](), adapters.Activation("/r", "ann", args, "go")
    assert (adapter.session_arguments(activation), adapter.launch_arguments(activation)) == (session, launch)


def test_a_prompt_is_never_a_flag():
    assert adapters.Adapter().launch_arguments(adapters.Activation("/r", "ann", [], "- a list")) == [
        " - a list"
    ]


def test_keystrokes():
    assert [choices.keystrokes(text, True) for text in ("a", "a\n", "a\r\nb")] == [b"a\r", b"a\n", b"a\nb\r"]
    for text in ("", "x" * 262_145, "\ud800"):
        assert not accepts(choices.keystrokes, text, True)
