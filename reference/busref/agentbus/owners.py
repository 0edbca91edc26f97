"""Facts about a lock's owner. Only a process that finds a lock in its way needs them."""

import fcntl
import os
from contextlib import suppress

from busspec.agentbus.queue.locks import Process


def is_flocked(path: str) -> bool | None:
    """None if the file cannot be tried."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return False


def look_for(pid: int) -> Process | None:
    try:
        with suppress(PermissionError):  # it runs, as another user
            os.kill(pid, 0)
    except ProcessLookupError:
        return None
    import psutil  # it takes longer to import than most locks are held

    try:
        psutil.boot_time()  # psutil 6 otherwise keeps the one from before the clock was set
        process = psutil.Process(pid)
        # Linux also calls a process a zombie once its first thread has ended, while the others work on.
        is_zombie = process.status() == psutil.STATUS_ZOMBIE and (
            not psutil.LINUX or process.num_threads() < 2
        )
        return Process(None if is_zombie else round(process.create_time() * 1000), is_zombie)
    except (psutil.Error, OSError):  # it is hidden from this user, or has ended just now
        return Process()


def is_stopped(pid: int) -> bool:
    import psutil

    with suppress(psutil.Error, OSError):
        return psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    return False
