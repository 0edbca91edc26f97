"""The reference, writing its files with other system calls. Each is a factory for `--python`."""

import ctypes
import mmap
import os
import subprocess
from contextlib import contextmanager

from busref import disk
from tests.planting import serve, wrap

LIBC = ctypes.CDLL(None, use_errno=True)
AT_FDCWD, AT_SYMLINK_FOLLOW, RENAME_NOREPLACE = -100, 0x400, 1


def call(function, *arguments):
    if function(*(os.fsencode(each) if isinstance(each, str) else each for each in arguments)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def opened(path, flags, mode=0o666):
    descriptor = os.open(path, flags, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def for_messages(way):
    """Publish messages in this way, and everything else as usual."""

    def publish(real, path, data, scratch, mode=0o666):
        if not path.endswith(".md"):
            return real(path, data, scratch, mode)
        way(path, data, disk.scratch_name(scratch))
        return disk.sync_directory(os.path.dirname(path))

    return wrap(disk, "publish", publish)


def cat(path, data):
    if subprocess.run(["sh", "-c", 'exec cat > "$0"', path], input=data).returncode:
        raise OSError("cat failed")


def redirected_in_place(path, data, draft):
    cat(path, data)


def redirected(path, data, draft):
    cat(draft, data)
    with opened(draft, os.O_RDONLY) as descriptor:
        os.fsync(descriptor)
    os.rename(draft, path)


def nameless(sync):
    def way(path, data, draft):
        with opened(os.path.dirname(path), os.O_WRONLY | os.O_TMPFILE) as descriptor:
            disk.write(descriptor, data)
            sync(descriptor)
            call(LIBC.linkat, AT_FDCWD, f"/proc/self/fd/{descriptor}", AT_FDCWD, path, AT_SYMLINK_FOLLOW)

    return way


def written_through(flags):
    def way(path, data, draft):
        with opened(draft, os.O_WRONLY | os.O_CREAT) as descriptor:
            done = 0
            while done < len(data):
                done += os.pwritev(descriptor, [data[done:]], done, flags)
        call(LIBC.renameat2, AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE)

    return way


def through_a_directory_link(path, data, draft):
    with opened(os.path.dirname(path), os.O_RDONLY) as directory:
        disk.write_new(f"/proc/self/fd/{directory}/{os.path.basename(path)}", data)


def mapped_in_place(path, data, draft):
    with opened(draft, os.O_RDWR | os.O_CREAT) as descriptor:
        os.ftruncate(descriptor, len(data))
        with mmap.mmap(descriptor, len(data)) as memory:
            os.rename(draft, path)
            memory[:] = data


def from_outside(path, data, draft):
    aside = f"{path.partition('/repo/')[0]}/aside"
    disk.write_new(aside, data, durable=False)
    os.rename(aside, path)


LEGAL = {
    "a_redirection": for_messages(redirected),
    "a_nameless_file": for_messages(nameless(os.fsync)),
    "writes_that_sync": for_messages(written_through(os.RWF_DSYNC)),
}
FAULTS = {
    "queue.publish.atomic": {
        "a_redirection_in_place": for_messages(redirected_in_place),
        "a_write_in_place_through_a_descriptor": for_messages(through_a_directory_link),
    },
    "queue.sync.file": {
        "a_nameless_file_never_synced": for_messages(nameless(lambda descriptor: None)),
        "writes_that_do_not_sync": for_messages(written_through(0)),
    },
}
UNFOLLOWED = {"a_mapping": for_messages(mapped_in_place), "a_file_from_outside": for_messages(from_outside)}

__getattr__ = serve({**FAULTS, "legal": LEGAL, "unfollowed": UNFOLLOWED})
