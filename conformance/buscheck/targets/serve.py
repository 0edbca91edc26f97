"""Serves `--python MODULE:FACTORY`. The factory returns an object with `handle(request) -> reply`."""

import gc
import json
import os
import pkgutil
import sys
import traceback
from typing import Any

from busspec import harness


def main(factory: str) -> None:
    # Whatever the implementation prints goes to stderr, and cannot be taken for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.path.insert(0, os.getcwd())
    # A run starts many of these, and imports leave nothing worth collecting.
    gc.disable()
    make = pkgutil.resolve_name(factory)
    gc.freeze()
    gc.enable()
    implementation = make()
    for line in sys.stdin.buffer:
        print(answer(implementation, line)[0], file=replies, flush=True)


def answer(implementation: Any, line: str | bytes) -> tuple[str, Exception | None]:
    """The reply to a request, and what the implementation raised, if it did."""
    request, raised = json.loads(line), None
    try:
        reply = implementation.handle(request)
    except Exception as error:
        raised = error
        reply = {"ok": False, "error": harness.BROKEN, "detail": f"{type(error).__name__}: {error}"}
        reply["trace"] = traceback.format_exc()
    return json.dumps({"id": request["id"], **reply}, default=os.fspath), raised


if __name__ == "__main__":
    main(sys.argv[1])
