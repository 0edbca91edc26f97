"""The reference, slow at the worst moments: before it acts and before it answers. Each is a factory for `--python`."""

import random
import time

from busref.harness import Harness

# Longer than the short leases and waits that checks ask for, and than a tick of a clock that counts seconds.
STALL_SECONDS = 1.2


class Slow(Harness):
    def __init__(self, pause, stalls):
        super().__init__()
        self._pause, self._stalls, self._random = pause, stalls, random.Random(1)

    def handle(self, request):
        self._dawdle()
        reply = super().handle(request)
        self._dawdle()
        return reply

    def _dawdle(self):
        stalls = self._random.random() < self._stalls
        time.sleep(STALL_SECONDS if stalls else self._random.uniform(0, self._pause))


def hesitant():
    """Quick enough for the tests."""
    return Slow(pause=0.004, stalls=0.002)


def sluggish():
    """For the measure of false blame."""
    return Slow(pause=0.1, stalls=0.1)
