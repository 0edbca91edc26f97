"""Legal variants of the reference journal. Each is a factory for `--python`."""

import fcntl
import os
from pathlib import Path

from busref.agentbus.events import choices, journal
from busspec.agentbus.envelope import Failure
from busspec.agentbus.events import history, record
from busspec.agentbus.events.journal import JOURNAL
from busspec.refusal import Refused
from tests.planting import put, serve, wrap


def cuts_torn_lines(plain_size, store, descriptor):
    plain_size(store, descriptor)
    whole, line_feed, last = Path(store.path(JOURNAL)).read_bytes().rpartition(b"\n")
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY and not record.read(last):
        os.ftruncate(descriptor, len(whole + line_feed))
    return plain_size(store, descriptor)


def returns_the_failure(store, event_type, data=None, /, **ids):
    try:
        return journal.write(store, choices.draft(event_type, data, ids))
    except (OSError, Refused) as error:
        raise Failure(history.WRITE_FAILED, str(error), recoverable=True) from None


def blanks_for_no_id(draft, *arguments):
    return dict.fromkeys(record.IDS, "") | draft(*arguments)


VARIANTS = {
    "blanks_for_no_id": wrap(choices, "draft", blanks_for_no_id),
    "torn_lines_cut": wrap(journal, "plain_size", cuts_torn_lines),
    "failed_appends_returned": put(journal, "append", returns_the_failure),
}

__getattr__ = serve({"legal": VARIANTS})
