"""Being told to stop. A target's processes may be detached, so only unwinding ends them."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

INSISTENT = 3
"""So many Ctrl-Cs get through even while the suite is cleaning up."""

_received: list[int] = []
_holds = 0
_is_pending = False


def unwind_when_stopped() -> None:
    """Take each of these signals for Ctrl-C, once: `timeout` sends two, and the second would cut the cleanup."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under `nohup`
            signal.signal(number, _stop)


def stop_after(seconds: float) -> None:
    """Zero takes the limit away."""
    signal.signal(signal.SIGALRM, _stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)


def is_out_of_time() -> bool:
    return _received == [signal.SIGALRM]


def _stop(number: int, _: object) -> None:
    global _is_pending
    _received.append(number)
    if _received.count(signal.SIGINT) >= INSISTENT or (len(_received) == 1 and not _holds):
        raise KeyboardInterrupt
    _is_pending |= len(_received) == 1


def hold() -> None:
    """A signal now takes effect at `release`. A mask would do the same, but children would inherit it."""
    global _holds
    _holds += 1


def release() -> None:
    global _holds, _is_pending
    _holds -= 1
    if _is_pending and not _holds:
        _is_pending = False
        raise KeyboardInterrupt


@contextmanager
def held() -> Iterator[None]:
    hold()
    try:
        yield
    finally:
        release()
