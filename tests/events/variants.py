"""Legal variants of the reference journal. Each is a factory for `--python`."""

import fcntl
import os
from pathlib import Path

from busref.agentbus.events import journal
from busspec.agentbus.events import record
from busspec.agentbus.events.journal import JOURNAL
from tests.planting import serve, wrap


def cuts_torn_lines(plain_size, store, descriptor):
    plain_size(store, descriptor)
    whole, line_feed, last = Path(store.path(JOURNAL)).read_bytes().rpartition(b"\n")
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY and not record.read(last):
        os.ftruncate(descriptor, len(whole + line_feed))
    return plain_size(store, descriptor)


__getattr__ = serve({"legal": {"torn_lines_cut": wrap(journal, "plain_size", cuts_torn_lines)}})
