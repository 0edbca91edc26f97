"""A serial line that damages bytes, between the suite and a board."""

import os
import pty
import random
import select
import threading
import tty
from contextlib import contextmanager


class Line:
    def __init__(self, one_in, seed):
        self.one_in, self.carried, self.damaged = one_in, 0, 0
        self._chance = random.Random(seed)

    def carry(self, data):
        """A damaged byte has a bit flipped, is lost, or becomes any other."""
        self.carried += len(data)
        out = bytearray()
        for byte in data:
            if self.one_in and self._chance.random() * self.one_in < 1:
                self.damaged += 1
                flipped = byte ^ 1 << self._chance.randrange(8)
                out += bytes(self._chance.choice([[flipped], [flipped], [], [self._chance.randrange(256)]]))
            else:
                out.append(byte)
        return bytes(out)


@contextmanager
def noisy(from_board, to_board, one_in, seed=1):
    """Gives the flags of a serial port that leads to these descriptors, and its `Line`."""
    near, far = pty.openpty()
    tty.setraw(far)
    line, stopping = Line(one_in, seed), threading.Event()

    def relay(source, sink):
        while not stopping.is_set():
            if select.select([source], [], [], 0.02)[0]:
                data = line.carry(os.read(source, 4096))
                while data and not stopping.is_set():
                    data = data[os.write(sink, data) :]

    threads = [
        threading.Thread(target=relay, args=ends, daemon=True)
        for ends in ((near, to_board), (from_board, near))
    ]
    for thread in threads:
        thread.start()
    try:
        yield {"serial": os.ttyname(far)}, line
    finally:
        stopping.set()
        for thread in threads:
            thread.join(1)
        os.close(near)
        os.close(far)
