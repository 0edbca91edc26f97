"""The system calls that change files or look at them, read from a thread that is about to make one."""

import os
import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

# From linux/fcntl.h, linux/fs.h and linux/mman.h.
AT_FDCWD, AT_REMOVEDIR = -100, 0x200
RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2
RWF_DSYNC, RWF_SYNC, RWF_APPEND = 2, 4, 16
FICLONE, FICLONERANGE = 0x40049409, 0x4020940D
MAP_SHARED, MAP_ANONYMOUS = 1, 0x20
PATH_MAX = 4096
CHANGING_FLAGS = (os.O_CREAT, os.O_TRUNC)

UNFOLLOWED = {"map": "writes through a shared mapping", "submit": "writes with io_submit"}
"""Kinds of call after which a file can change with no further call, and so at no step."""

_OWN_PROCESS = re.compile("^/proc/(self|thread-self)(?=/)|^/dev(?=/fd/)")

Place = tuple[int | None, int | None]
"""Which arguments name a file: a descriptor, a path, or a directory's descriptor and a path from there."""


class Shape(NamedTuple):
    kind: str
    path: Place
    destination: Place | None = None
    flags: int | None = None
    only: Sequence[tuple[int, int]] = ()
    """It matters only if its flags, under one of these masks, have that mask's value."""


_CHANGES = [(flag, flag) for flag in CHANGING_FLAGS]

SHAPES = {
    "open": Shape("open", (None, 0), flags=1, only=_CHANGES),
    "openat": Shape("open", (0, 1), flags=2, only=_CHANGES),
    "openat2": Shape("open", (0, 1)),
    "creat": Shape("open", (None, 0)),
    **dict.fromkeys(
        ("write", "pwrite64", "writev", "pwritev", "pwritev2", "sendfile", "fallocate"),
        Shape("write", (0, None)),
    ),
    **dict.fromkeys(("copy_file_range", "splice"), Shape("write", (2, None))),
    "ioctl": Shape("write", (0, None), flags=1, only=[(2**32 - 1, FICLONE), (2**32 - 1, FICLONERANGE)]),
    "mmap": Shape("map", (4, None), flags=3, only=[(MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED)]),
    "io_submit": Shape("submit", (None, None)),
    "truncate": Shape("truncate", (None, 0)),
    "ftruncate": Shape("truncate", (0, None)),
    **dict.fromkeys(("fsync", "fdatasync"), Shape("sync", (0, None))),
    "syncfs": Shape("syncfs", (0, None)),
    "sync": Shape("syncfs", (None, None)),
    "rename": Shape("rename", (None, 0), (None, 1)),
    **dict.fromkeys(("renameat", "renameat2"), Shape("rename", (0, 1), (2, 3))),
    "link": Shape("link", (None, 0), (None, 1)),
    "linkat": Shape("link", (0, 1), (2, 3)),
    "symlink": Shape("symlink", (None, 1)),
    "symlinkat": Shape("symlink", (1, 2)),
    "mknod": Shape("create", (None, 0)),
    "mknodat": Shape("create", (0, 1)),
    "unlink": Shape("unlink", (None, 0)),
    "unlinkat": Shape("unlink", (0, 1)),
    "mkdir": Shape("mkdir", (None, 0)),
    "mkdirat": Shape("mkdir", (0, 1)),
    "rmdir": Shape("rmdir", (None, 0)),
    # These change no file. A process that polls for a lock can be parked at the first, and the second marks
    # the gaps between the programs that a target runs.
    "flock": Shape("flock", (0, None)),
    "execve": Shape("run", (None, 0)),
}

LOOKS = {
    **{name: SHAPES[name]._replace(only=()) for name in ("open", "openat")},
    **dict.fromkeys(("stat", "lstat", "access"), Shape("stat", (None, 0))),
    **dict.fromkeys(("newfstatat", "statx", "faccessat", "faccessat2"), Shape("stat", (0, 1))),
    **dict.fromkeys(("getdents", "getdents64"), Shape("list", (0, None))),
}
"""A program makes far more of these, so they are held only in a race that pauses before one."""


class Call(NamedTuple):
    kind: str
    """create, truncate, write, sync, syncfs, rename, exchange, link, symlink, unlink, mkdir, rmdir, flock, run, one
    of `UNFOLLOWED`, or a look: read, stat or list."""
    path: str
    """From the top of the watched directory. For `run`, the command line."""
    destination: str = ""
    """Empty for a rename out of the watched directory."""
    thread: int = 0
    name: str = ""
    arguments: Sequence[int] = ()

    @property
    def changed(self) -> str:
        return self.destination or self.path

    @property
    def is_look(self) -> bool:
        return self.kind in ("read", "stat", "list")

    @property
    def is_nameless(self) -> bool:
        """Whether its file is in no directory: it was opened with `O_TMPFILE`, or has been deleted."""
        return self.path.endswith(" (deleted)")

    @property
    def descriptor(self) -> str:
        """A path to the file that a held call has open."""
        return f"/proc/{self.thread}/fd/{_signed(self.arguments[SHAPES[self.name].path[0] or 0])}"

    def __str__(self) -> str:
        text = f"{self.kind} {self.path or '.'}" + (f" -> {self.destination}" if self.destination else "")
        return re.sub("([0-9a-f]{8})[0-9a-f]{24,}", r"\1…", text)


def decode(thread: int, name: str, arguments: Sequence[int], root: str) -> Call | None:
    """None if the call touches nothing under `root`. Raises OSError if the thread cannot be read."""
    shape = SHAPES.get(name) or LOOKS[name]
    if shape.kind == "stat" and not _text(thread, arguments[shape.path[1] or 0]):
        return None  # of a file that it has open
    kind, path = shape.kind, _locate(thread, arguments, shape.path, root)
    if kind == "run":
        return Call(kind, _command(thread, arguments[1]), "", thread) if os.path.isfile(path) else None
    destination = _locate(thread, arguments, shape.destination, root) if shape.destination else ""
    if not _is_under(destination, root):
        destination = ""
        if kind == "link" or not _is_under(path, root):
            return None
    if kind == "open":
        if not (kind := _kind_of_open(_open_flags(thread, name, arguments), path)):
            return None
    elif name == "unlinkat" and arguments[2] & AT_REMOVEDIR:
        kind = "rmdir"
    elif name == "renameat2" and arguments[4] & RENAME_EXCHANGE:
        kind = "exchange"
    inside = (each.removeprefix(f"{root}/") if each != root else "" for each in (path, destination))
    call = Call(kind, next(inside), next(inside), thread, name, arguments)
    # A mapping can be made writable later, unless the file was opened only to be read.
    return None if kind == "map" and descriptor_state(call)[1] & os.O_ACCMODE == os.O_RDONLY else call


def _kind_of_open(flags: int, path: str) -> str:
    if not any(flags & each for each in CHANGING_FLAGS):
        return "" if os.path.isdir(path) else "read"
    return "truncate" if flags & os.O_TRUNC and not flags & os.O_EXCL and os.path.exists(path) else "create"


def is_futile(call: Call, root: str) -> bool:
    """Whether the call, made now, would change nothing, as `mkdir` of a directory that exists."""
    path, destination = os.path.join(root, call.path), os.path.join(root, call.destination)
    match call.kind:
        case "create" | "mkdir" | "symlink":
            return os.path.lexists(path) or not os.path.isdir(os.path.dirname(path))
        case "unlink":
            return not os.path.lexists(path) or (os.path.isdir(path) and not os.path.islink(path))
        case "rmdir":
            return not os.path.isdir(path) or _is_occupied(path)
        case "rename":
            is_in_the_way = os.path.lexists if _keeps_what_is_there(call) else _is_occupied
            return not os.path.lexists(path) or (bool(call.destination) and is_in_the_way(destination))
        case "link":
            return os.path.lexists(destination)
    return call.kind == "flock"


def _keeps_what_is_there(call: Call) -> bool:
    return call.name == "renameat2" and bool(call.arguments[4] & RENAME_NOREPLACE)


def _is_occupied(directory: str) -> bool:
    try:
        return bool(os.listdir(directory))
    except OSError:
        return False


class Writing(NamedTuple):
    data: bytes
    offset: int | None
    """None at the end of the file."""


def writing(call: Call) -> Writing | None:
    """What a held `write` is about to put where. None if the bytes do not come from memory."""
    _, address, count, offset, *_ = call.arguments
    if call.name in ("write", "pwrite64"):
        data = _memory(call.thread, address, count)
    elif call.name in ("writev", "pwritev", "pwritev2"):
        pieces = struct.iter_unpack("PN", _memory(call.thread, address, count * struct.calcsize("PN")))
        data = b"".join(_memory(call.thread, *piece) for piece in pieces)
    else:
        return None
    position, flags = descriptor_state(call)
    positioned = call.name.startswith("p") and offset < 2**63
    appends = flags & os.O_APPEND or _own_flags(call) & RWF_APPEND
    return Writing(data, None if appends else offset if positioned else position)


def writes_through(call: Call) -> bool:
    """Whether a held `write` also syncs what it writes. `O_SYNC` has the bit of `O_DSYNC`."""
    return bool(descriptor_state(call)[1] & os.O_DSYNC or _own_flags(call) & (RWF_DSYNC | RWF_SYNC))


def _own_flags(call: Call) -> int:
    return call.arguments[5] if call.name == "pwritev2" else 0


def descriptor_state(call: Call) -> tuple[int, int]:
    """The position and the open flags of the descriptor that a held call uses."""
    with open(call.descriptor.replace("/fd/", "/fdinfo/")) as file:
        _, position, _, flags, *_ = file.read().split()
    return int(position), int(flags, 8)


def _locate(thread: int, arguments: Sequence[int], place: Place, root: str) -> str:
    directory, name = place
    if directory is None and name is None:
        return root  # it may touch any file
    path = "" if name is None else _text(thread, arguments[name])
    if not path.startswith("/"):
        descriptor = AT_FDCWD if directory is None else _signed(arguments[directory])
        base = os.readlink(f"/proc/{thread}/{'cwd' if descriptor == AT_FDCWD else f'fd/{descriptor}'}")
        path = os.path.join(base, path)
    path, through_descriptor = _OWN_PROCESS.subn(f"/proc/{thread}", os.path.normpath(path))
    if name is None or _is_under(path, root):
        return path
    # It may still lead there through a link. Only a link to a descriptor is followed at the end of a path.
    parent, last = os.path.split(path)
    return os.path.realpath(path) if through_descriptor else os.path.join(os.path.realpath(parent), last)


def _is_under(path: str, root: str) -> bool:
    return f"{path}/".startswith(f"{root}/")


def _open_flags(thread: int, name: str, arguments: Sequence[int]) -> int:
    if name == "openat2":
        return int(struct.unpack("Q", _memory(thread, arguments[2], 8))[0])
    index = SHAPES[name].flags
    return os.O_CREAT | os.O_TRUNC if index is None else arguments[index]


def _command(thread: int, address: int) -> str:
    size = struct.calcsize("P")
    words = []
    for (pointer,) in struct.iter_unpack("P", _memory(thread, address, 32 * size)):
        if not pointer:
            break
        words.append(_text(thread, pointer))
    return " ".join(words)


def _signed(argument: int) -> int:
    return (argument & 0xFFFFFFFF ^ 2**31) - 2**31


def _text(thread: int, address: int) -> str:
    return os.fsdecode(_memory(thread, address, PATH_MAX).partition(b"\0")[0])


def _memory(thread: int, address: int, size: int) -> bytes:
    """Fewer bytes come back where the mapping ends."""
    descriptor = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, size, address & (2**63 - 1))
    finally:
        os.close(descriptor)
