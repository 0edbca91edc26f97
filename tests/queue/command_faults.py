"""Faults in the reference's command line. `python -m tests.queue.command_faults NAME` is `busref` with one."""

import os
import signal
import sys

from busref import arguments, cli, streams
from busref.agentbus.queue import cli as queue
from busspec.refusal import Refused
from tests.planting import put, together, wrap


def rewritten(change):
    """A fault in how the words are read."""
    return wrap(queue, "_parse", lambda parse, command, words: parse(command, change(words)))


def without(flag, words):
    at = words.index(flag) if flag in words else len(words)
    return words[:at] + words[at + 2 :]


def no_value_with_dashes(words):
    if "--dry-run" in words or "--subject=--dry-run" in words:
        raise Refused("usage", "--subject needs a value")
    return words


def only_attached(words):
    return no_value_with_dashes(words) if "--dry-run" in words else words


def in_the_locales_encoding(words):
    encoding = "ascii" if os.environ.get("LC_ALL") == "C" else "utf-8"
    return [os.fsencode(word).decode(encoding, "replace") for word in words]


def warns_and_drops(words):
    print("ignoring --body and --dedup-key", file=sys.stderr)
    return without("--dedup-key", without("--body", words) if "--body-file" in words else words)


def refuses_if_unheard(words):
    streams.show(b"\n")
    return words


FAULTS = {
    "queue.command.encoding": {
        "arguments_not_checked": put(arguments, "require_utf8", lambda *_: None),
        "a_file_decoded_loosely": put(arguments, "decoded", lambda data, *_: data.decode(errors="replace")),
    },
    "queue.command.locale": {"words_in_the_locales_encoding": rewritten(in_the_locales_encoding)},
    "queue.command.two-bodies": {
        "the_file_wins": rewritten(
            lambda words: without("--body", words) if "--body-file" in words else words
        )
    },
    "queue.command.unknown-flag": {
        "flags_passed_over": rewritten(lambda words: without("--dedup-key", words))
    },
    "queue.command.dashes": {"no_value_with_dashes": rewritten(no_value_with_dashes)},
    "queue.command.unheard": {
        "a_lost_answer_is_an_error": put(streams, "report", streams.show),
        "killed_by_sigpipe": lambda: signal.signal(signal.SIGPIPE, signal.SIG_DFL),
    },
}
LEGAL = together(*map(rewritten, (only_attached, warns_and_drops, refuses_if_unheard)))
PLANTS = {"legal": LEGAL} | {name: plant for named in FAULTS.values() for name, plant in named.items()}

if __name__ == "__main__":
    PLANTS[sys.argv.pop(1)]()
    streams.adopt()
    sys.exit(cli.main())
