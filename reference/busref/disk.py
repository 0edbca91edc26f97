"""Every change that the reference makes to the disk.

The first group are single steps, one system call each; the rest are built from them alone. Callers write
`disk.rename(...)`, never `from disk import rename`, so that a test can stop or reorder a run at any step.
"""

import os
import stat

# Single steps.


def create(path: str, mode: int = 0o666) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)


def open_to_append(path: str, mode: int = 0o666) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, mode)


def write_some(descriptor: int, data: bytes | memoryview) -> int:
    return os.write(descriptor, data)


def sync(descriptor: int) -> None:
    os.fsync(descriptor)


def rename(source: str, destination: str) -> None:
    os.rename(source, destination)


def unlink(path: str) -> None:
    os.unlink(path)


def mkdir(path: str, mode: int = 0o777) -> None:
    os.mkdir(path, mode)


def rmdir(path: str) -> None:
    os.rmdir(path)


# Sequences of steps.


def write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[write_some(descriptor, rest) :]


def sync_directory(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def write_new(path: str, data: bytes, *, durable: bool = True, mode: int = 0o666) -> None:
    descriptor = create(path, mode)
    try:
        write(descriptor, data)
        if durable:
            sync(descriptor)
    finally:
        os.close(descriptor)


def publish(path: str, data: bytes, scratch: str, mode: int = 0o666) -> None:
    """Make `path` hold `data`, whole or not at all. `scratch` is a directory on the same file system."""
    draft = scratch_name(scratch)
    try:
        write_new(draft, data, mode=mode)
        rename(draft, path)
    except BaseException:
        remove(draft)
        raise
    sync_directory(os.path.dirname(path))


def move(source: str, destination: str) -> None:
    rename(source, destination)
    # The destination goes first, so that losing power in between cannot leave the file in neither place.
    sync_directory(os.path.dirname(destination))
    sync_directory(os.path.dirname(source))


def make_directory(path: str, mode: int = 0o777) -> None:
    """Create `path` and any missing parents, durably."""
    if os.path.isdir(path):
        return
    parent = os.path.dirname(os.path.abspath(path))
    make_directory(parent)
    try:
        mkdir(path, mode)
    except FileExistsError:
        if not os.path.isdir(path):
            raise
    sync_directory(parent)


def remove(path: str) -> None:
    """Delete a file or a tree, if it is there. Links are deleted, never followed."""
    try:
        if stat.S_ISDIR(os.lstat(path).st_mode):
            for name in os.listdir(path):
                remove(f"{path}/{name}")
            rmdir(path)
        else:
            unlink(path)
    except FileNotFoundError:
        pass


def scratch_name(scratch: str) -> str:
    return f"{scratch}/.tmp-{os.getpid()}-{os.urandom(16).hex()}"
