"""Being told to stop. A target's processes may be detached, so only unwinding ends them."""

import signal


def unwind_when_stopped() -> None:
    """Take SIGTERM and SIGHUP for Ctrl-C, once: `timeout` sends two, and the second would cut the cleanup."""
    stopped = False

    def stop(*_: object) -> None:
        nonlocal stopped
        if not stopped:
            stopped = True
            raise KeyboardInterrupt

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under `nohup`
            signal.signal(number, stop)
