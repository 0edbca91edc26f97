"""The reference's queue with the faults that `FAULTS` names in the environment.

A verb's name makes it forget its dedupe keys after that verb.
"""

import os
import sys
import time

from busref.harness import Harness


class Forgetful(Harness):
    def __init__(self):
        super().__init__()
        self.faults = os.environ.get("FAULTS", "").split()
        self.suffix, self.keys = "", set()
        self.has_shown = False

    def handle(self, request):
        op, key = request["op"].removeprefix("queue."), request.get("dedupe_key")
        if op == "open":
            time.sleep(600 * (self.has_shown and "then-hangs" in self.faults))
            self.suffix, self.keys = "", set()
        if key and key in self.keys and self.suffix:
            if "dies" in self.faults:
                sys.exit("Segmentation fault")
            if "raises" in self.faults:
                raise RuntimeError("a key came again")
            request = {**request, "dedupe_key": key + self.suffix}
            self.has_shown = True
        if op == "status" and "hangs" in self.faults:
            time.sleep(600)
        if op == "complete" and "lacks-complete" in self.faults:
            return {"ok": False, "error": "unsupported"}
        self.keys.add(key)
        reply = super().handle(request)
        if op in self.faults and reply["ok"] and reply.get("recovered", True):
            self.suffix += "x"
        return reply
