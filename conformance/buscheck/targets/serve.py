"""Serves `--python MODULE:FACTORY`. The factory returns an object with `handle(request) -> reply`."""

import json
import os
import pkgutil
import sys

from busspec import harness


def main(factory: str) -> None:
    # Whatever the implementation prints goes to stderr, and cannot be taken for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.path.insert(0, os.getcwd())
    implementation = pkgutil.resolve_name(factory)()
    for line in sys.stdin.buffer:
        request = json.loads(line)
        try:
            reply = implementation.handle(request)
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
            reply = {"ok": False, "error": harness.BROKEN, "detail": f"{type(error).__name__}: {error}"}
        print(json.dumps({"id": request["id"], **reply}, default=os.fspath), file=replies, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
