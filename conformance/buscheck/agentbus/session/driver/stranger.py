"""A process of the suite's own that stands for an unrelated one, whose pid a record may hold."""

import select
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil

# A blocked signal stays pending, so one that was sent before a question is always in the answer.
PROGRAM = """
import _signal, os
_signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
while os.read(0, 1):
    os.write(1, bytes([min(_signal.sigpending(), default=0)]))
"""


class Stranger:
    def __init__(self, cleanup: ExitStack) -> None:
        argv, pipe = [sys.executable, "-IS", "-c", PROGRAM], subprocess.PIPE
        # It is not reaped before the trial ends, so its pid cannot pass to a true stranger.
        self._process = cleanup.enter_context(
            subprocess.Popen(argv, bufsize=0, stdin=pipe, stdout=pipe, start_new_session=True)
        )
        cleanup.callback(self._process.kill)
        self.pid = self._process.pid
        self.signalled()  # by its first answer it has blocked them

    def signalled(self) -> str:
        """The name of a signal that it has been sent, or nothing."""
        questions, answers = self._process.stdin, self._process.stdout
        assert questions and answers
        with suppress(BrokenPipeError):
            questions.write(b"?")
        while not select.select([answers], [], [], 0.05)[0]:
            if psutil.Process(self.pid).status() == psutil.STATUS_STOPPED:
                return "SIGSTOP"
        number = (answers.read(1) or [signal.SIGKILL])[0]
        return {each.value: each.name for each in signal.Signals}.get(number, f"signal {number}") * bool(
            number
        )
