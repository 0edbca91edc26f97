"""`--serial PORT`: eight data bits, no parity, one stop bit and no flow control."""

import errno
import os
import re
import termios
from collections.abc import Mapping

import serial

from buscheck.errors import UsageError
from buscheck.targets.stream import POLL_SECONDS, Remote, Stream

DEFAULT_BAUD = 115200
BITS_A_BYTE = 10


class Port(Stream):
    def __init__(self, path: str, baud: int) -> None:
        try:
            self._port = serial.Serial(path, baud, timeout=POLL_SECONDS, exclusive=True)
        except serial.SerialException as error:
            if error.errno == errno.EWOULDBLOCK:
                raise OSError("another program is using it") from None
            raise OSError(os.strerror(error.errno) if error.errno else "it is not a serial port") from None
        except (ValueError, termios.error):
            raise OSError(f"it cannot be set to {baud} baud") from None

    def read(self) -> bytes:
        return self._port.read(self._port.in_waiting or 1)

    def write(self, data: bytes, timeout: float) -> None:
        if self._port.write_timeout != timeout:  # each change configures the port again
            self._port.write_timeout = timeout
        try:
            self._port.write(data)
        except serial.SerialTimeoutException:
            raise TimeoutError from None

    def close(self) -> None:
        self._port.close()


class Serial(Remote):
    def __init__(self, value: str, options: Mapping[str, str]) -> None:
        super().__init__(value, options)
        baud = options.get("baud", str(DEFAULT_BAUD))
        if not re.fullmatch(r"[1-9][0-9]{0,8}", baud):
            raise UsageError(f"--baud takes a whole number, such as {DEFAULT_BAUD}, not {baud!r}")
        if not value:
            raise UsageError("--serial takes the path of a port, such as /dev/ttyACM0")
        self._baud = int(baud)
        self.advice = f"is the harness running, and at {baud} baud?"

    def forecast(self, traffic: int) -> str | None:
        seconds = traffic * BITS_A_BYTE / self._baud
        long = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} minutes"
        return f"At {self._baud} baud, the whole profile takes about {long} on the line" if traffic else None

    def open_stream(self) -> Stream:
        return Port(self.value, self._baud)
