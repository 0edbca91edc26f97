"""A message is UTF-8 text: a header between two lines of `---`, then the body and one more line feed.

    ---
    id: 8db663221d6b4ab992df18e86e513ab4
    from: codex
    to: antigravity
    type: IMPLEMENT
    created_at: 2026-12-25T17:22:25.233Z
    related_commit:
    dedupe_key:
    subject: "Add login"
    ---
    Add a login form.

The documents call the header YAML, but readers in the field only split each line at its first colon. So it
is written to suit both: one field a line, and a value either bare or in double quotes.
"""

import json
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from busspec.agentbus import instants
from busspec.agentbus.sources import protocol
from busspec.model import Clauses, Holds, Span
from busspec.refusal import Refused
from busspec.rules import must, shared, should
from busspec.text import shown

MAX_BODY_BYTES = 16 * 1024 * 1024
MAX_HEADER_BYTES = 1024 * 1024
"""A reader may stop here: a header that has not ended by then is no header."""

REQUIRED = ("id", "from", "to", "type", "created_at", "subject")


TYPES = (
    "REQUIREMENTS",
    "IMPLEMENT",
    "IMPLEMENTATION_DONE",
    "CHANGES_REQUESTED",
    "REVIEW_APPROVED",
    "RELEASE_REQUEST",
    "RELEASE_RESULT",
    "QUESTION",
    "ANSWER",
    "STOP",
)
"""The documented types. An implementation may take or refuse any other."""


class Draft(NamedTuple):
    sender: str
    recipient: str
    type: str
    subject: str
    body: str
    dedupe_key: str = ""
    related_commit: str = ""


# Writing. This is one way that keeps the rules at the end of the chapter.


def tidy(draft: Draft) -> Draft:
    """The draft as it will be stored. An implementation may refuse what this rewrites."""
    for field in ("type", "subject"):
        if not getattr(draft, field):
            raise Refused("usage", f"a message needs a {field}")
    for field in ("dedupe_key", "related_commit"):
        if not is_token(getattr(draft, field)):
            raise Refused(
                "bad-value", f"a {field.replace('_', ' ')} holds only A-Z a-z 0-9 and . _ / @ : + -"
            )
    check_body_size(len(draft.body.encode(errors="replace")))
    # An escape takes at most six bytes, and the other fields take under 512.
    most = (MAX_HEADER_BYTES - 512) // 6
    if len(draft.type + draft.subject + draft.dedupe_key + draft.related_commit) > most:
        raise Refused("too-large", f"the type, subject, key and commit together are over {most:,} characters")
    return draft._replace(
        type=tidy_type(draft.type),
        subject=draft.subject.replace("\r", " ").replace("\n", " "),
        body=draft.body.removeprefix("\ufeff"),
    )


def check_body_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Refused("too-large", f"the body is over {MAX_BODY_BYTES >> 20} MiB")


def is_token(text: str) -> bool:
    return re.fullmatch("[A-Za-z0-9._/@:+-]*", text) is not None


def tidy_type(text: str) -> str:
    """A type becomes part of a file name, so each odd UTF-16 unit turns into `_`."""
    return re.sub("[^A-Z0-9_-]", lambda odd: "__" if odd[0] > "\uffff" else "_", text.upper())


def render(draft: Draft, message_id: str, now: int) -> bytes:
    return (
        "---\n"
        f"id: {_scalar(message_id)}\n"
        f"from: {_scalar(draft.sender)}\n"
        f"to: {_scalar(draft.recipient)}\n"
        f"type: {_scalar(draft.type)}\n"
        f"created_at: {instants.iso(now)}\n"
        f"related_commit: {_scalar(draft.related_commit)}\n"
        f"dedupe_key: {_scalar(draft.dedupe_key)}\n"
        f"subject: {_quoted(draft.subject)}\n"
        "---\n"
        f"{draft.body}\n"
    ).encode(errors="replace")


YAML_WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
YAML_NUMBER = "[0-9][0-9_.:tz+-]*(e[+-]?[0-9]+)?|0x[0-9a-f_]+|0o[0-7_]+|0b[01_]+"  # dates and times too


def _scalar(token: str) -> str:
    """A token goes bare unless YAML would read it as something other than text."""
    lower = token.lower()
    misread = (
        lower in YAML_WORDS
        or token.endswith(":")
        or (token[:1].isdigit() and re.fullmatch(YAML_NUMBER, lower))
    )
    return _quoted(token) if token and (misread or not token[0].isalnum()) else token


def _quoted(text: str) -> str:
    """A JSON string is a YAML string too, once the characters that YAML forbids or folds are escaped."""
    return "".join(
        f"\\u{ord(char):04x}"
        if "\x7f" <= char <= "\x9f" or char in "\u2028\u2029\ufeff\ufffe\uffff"
        else char
        for char in json.dumps(text, ensure_ascii=False)
    )


# Reading.

READ = must(
    "queue.message.read",
    "A well-formed message is delivered, whoever wrote it and whatever other fields it has.",
    shared("each delivers what the other sends"),
)
ANY_NAME = should(
    "queue.message.any-name",
    "A well-formed message is delivered under any name that ends in `.md`.",
    protocol("Message lifecycle")
    + ", which gives the name that a sender writes, and not those that a reader takes",
    follows=("queue.message.read",),
)
CRLF = should(
    "queue.message.crlf",
    "A message that was saved with CRLF line ends is delivered.",
    follows=("queue.message.read",),
)


class Parsed(NamedTuple):
    fields: dict[str, str]
    """Each value as it is written, quotes included. Of two fields with one name, the last counts."""
    body: str

    def get(self, field: str) -> str:
        """A value without its quotes. For a subject, see `readings`."""
        return self.fields.get(field, "").removeprefix('"').removesuffix('"')


def parse(data: bytes) -> Parsed | None:
    """Split a message, or return None if it has no header.

    Editors add byte order marks, and spaces after `---`. Forgiving them, as this does, is optional.
    """
    text = data.decode(errors="replace").removeprefix("\ufeff")
    closing = re.search("\n---[ \t]*\r?\n", text)
    if closing is None or text.partition("\n")[0].rstrip() != "---":
        return None
    lines = (line.partition(":") for line in text[: closing.start()].split("\n")[1:])
    return Parsed(
        {name.strip(): value.strip() for name, colon, value in lines if colon}, text[closing.end() :]
    )


def readings(written: str) -> list[str]:
    """What a quoted value can mean: some writers escape it as YAML, and some escape only its quotes."""
    loose = written.removeprefix('"').removesuffix('"').replace('\\"', '"')
    try:
        return [json.loads(written), loose] if written.startswith('"') else [written]
    except ValueError:
        return [loose]


NO_HEADER = "missing YAML front matter"


def _why_no_header(data: bytes) -> str:
    """An editor may show a header that a reader cannot find, so say what is in the way. No encoding is guessed."""
    opening = data[:8].decode(errors="surrogateescape").removeprefix("\ufeff").lstrip("-")
    if opening[:1] in ("\0", "\udcfe", "\udcff"):  # no UTF-8 text has these bytes
        return f"not UTF-8 text: it starts with the bytes {data[:4].hex(' ')}"
    if opening[:1] == "\r" and opening[1:2] != "\n":
        return "its lines end in CR alone"
    return NO_HEADER


def fault(message: Parsed | None, inbox: str, agents: Collection[str], data: bytes = b"") -> str | None:
    """Why a message in this agent's inbox cannot be delivered, if it cannot. `data` is what was parsed."""
    if message is None:
        return _why_no_header(data)
    for field in REQUIRED:
        if not message.get(field):
            return f"missing {field}"
    if message.get("from") not in agents or message.get("to") != inbox:
        return "invalid message agent"
    if instants.read(message.get("created_at")) is None:
        return "invalid created_at"
    return None


# What a writer owes.

HEADER = must(
    "queue.message.header",
    "A message's header holds an id, the time, and the sender, recipient, type, subject, commit and key as given.",
    protocol("Message format"),
)
BODY = must(
    "queue.message.body", "A message's body follows its header, as it was given.", protocol("Message format")
)
ONE_LINE = must(
    "queue.message.one-line",
    "A line break in a subject, type, key or commit is replaced, escaped or refused; it starts no field.",
    shared("the other reads a header line by line"),
)
YAML = should(
    "queue.message.yaml",
    "A YAML parser reads each field of a message's header as the text that was sent.",
    protocol("Message format") + ", which calls the header YAML, but shows bare values and no escapes",
    follows=("queue.message.one-line",),
)

ReadYaml = Callable[[str], object]
"""A YAML parser. For a text that it cannot read, it gives the reason."""


def has_line_break(draft: Draft) -> bool:
    return re.search("[\r\n]", _header_values(draft)) is not None


def _header_values(draft: Draft) -> str:
    return " ".join((draft.type, draft.subject, draft.dedupe_key, draft.related_commit))


def written(draft: Draft, data: bytes, times: Collection[Span], read_yaml: ReadYaml) -> Clauses:
    """The bytes of a new message. Its `created_at` lies in one of `times`."""
    parsed, header = parse(data), data.partition(b"\n---")[0].decode(errors="replace")
    bodies = [body + end for body in (draft.body, draft.body.removeprefix("\ufeff")) for end in ("\n", "")]
    if has_line_break(draft):
        started = {name.strip() for name in re.findall("[\r\n]([^:\r\n]*):", _header_values(draft))}
        forged = parsed and (started & parsed.fields.keys()) - {*REQUIRED, "dedupe_key", "related_commit"}
        whole = parsed and not forged and parsed.body in bodies and not re.search("\r(?!\n|$)", header)
        yield Holds(ONE_LINE, whole, "a refusal, or one line for each field", lambda: shown(data, 400))
    elif parsed is None:
        yield Holds(HEADER, False, "a header between two lines of ---", shown(data, 400))
    else:
        yield Holds(BODY, parsed.body in bodies, lambda: shown(bodies[0]), lambda: shown(parsed.body))
        yield from _header(_promised(draft), parsed, times, read_yaml(header))


def _promised(draft: Draft) -> dict[str, str]:
    """The fields that have to come back as given. An implementation may rewrite an odd value."""
    fields = {"from": draft.sender, "to": draft.recipient}
    fields |= {"type": draft.type} if draft.type in TYPES else {}
    fields |= {"subject": draft.subject} if draft.subject.isprintable() else {}
    tokens = {"dedupe_key": draft.dedupe_key, "related_commit": draft.related_commit}
    return fields | {name: value for name, value in tokens.items() if is_token(value)}


def _header(wanted: dict[str, str], parsed: Parsed, times: Collection[Span], as_yaml: object) -> Clauses:
    def meanings(name: str) -> list[str]:
        if name in ("from", "to", "type"):  # a peer routes by these, and reads no YAML
            return [parsed.get(name)]
        loaded = [as_yaml.get(name) or ""] if isinstance(as_yaml, dict) else []
        return [str(each).strip() for each in (*readings(parsed.fields.get(name, "")), *loaded)]

    created = instants.read(parsed.get("created_at"))
    wrong = [name for name, value in wanted.items() if value.strip() not in meanings(name)]
    wrong += [name for name in ("id", "type") if not parsed.get(name)]
    wrong += [] if any(span.includes(created) for span in times) else ["created_at"]
    yield Holds(
        HEADER,
        not wrong,
        lambda: f"{wrong[0]}: {shown(wanted[wrong[0]]) if wrong[0] in wanted else 'one that fits this send'}",
        lambda: f"{wrong[0]}: {parsed.fields.get(wrong[0], '(no such field)')}",
    )
    if not wrong:
        yield _as_yaml(wanted, as_yaml)


def _as_yaml(wanted: dict[str, str], loaded: object) -> Holds:
    if not isinstance(loaded, dict):
        return Holds(YAML, False, "a header that a YAML parser can read", str(loaded))
    read = {name: "" if loaded.get(name) is None else loaded[name] for name in wanted}
    wrong = [name for name, value in wanted.items() if read[name] not in (value, value.strip())]
    return Holds(
        YAML,
        not wrong,
        lambda: f"{wrong[0]} read as {shown(wanted[wrong[0]])}",
        lambda: f"a YAML parser reads {shown(read[wrong[0]])}",
    )
