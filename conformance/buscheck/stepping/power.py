"""What a disk could hold after losing power, worked out from the steps that a request took.

A file's bytes are safe once the file is synced. A change of name is safe once a directory that it touches is
synced. Any other change may be lost, but a rename is never half done, and the changes to one file's names are
kept in order. POSIX promises less than this, so whatever fails here can fail on a real file system.
"""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from buscheck.stepping.calls import Call, writes_through

Tree = dict[str, bytes | None]
"""Each path with its bytes, or None for a directory."""


class CannotFollow(Exception):
    """There is no telling what a power cut would leave of a step."""

    def __init__(self, call: Call, why: str) -> None:
        super().__init__(f"the suite cannot tell what a power cut leaves of `{call}`: {why}")


@dataclass(eq=False)
class _Node:
    data: bytes | None
    synced: bytes | None
    entries: dict[str, "_Node"] = field(default_factory=dict)
    """A directory's names before the request."""


@dataclass(eq=False)
class _Change:
    call: Call
    node: _Node
    removed: tuple[_Node, str] | None
    added: tuple[_Node, str] | None
    safe: bool = False


class Loss(NamedTuple):
    tree: Tree
    words: str
    of_bytes: bool
    """Whether a file's sync is missing, and not a directory's."""
    matters: bool
    """Whether it differs from what a kill would leave."""


class Disk:
    """Follows one request. Call `observe` whenever the target stands still."""

    def __init__(self, root: Path, top: str, leaving_out: tuple[str, ...] = ()) -> None:
        self._root, self._leaving_out = root, leaving_out
        self._top = _Node(None, None, {top: _load(root / top)} if (root / top).exists() else {})
        self._changes: list[_Change] = []
        self._running: Call | None = None
        self._writes_through = False
        self._nameless: dict[str, _Node] = {}
        self._opened: BinaryIO | None = None
        """The running step's file, if no path leads to it."""

    def observe(self, upcoming: Call | None) -> None:
        if self._running:
            self._note(self._running)
        self._running = upcoming
        if upcoming and upcoming.kind == "write":
            self._writes_through = writes_through(upcoming)
        if upcoming and upcoming.kind in ("write", "truncate") and upcoming.is_nameless:
            self._opened = open(upcoming.descriptor, "rb")  # noqa: SIM115 - read once the step has run

    def losses(self) -> Iterator[Loss]:
        """What losing power now could leave: all unsynced bytes lost, all unsynced names, or any one name."""
        unsafe = [change for change in self._changes if not change.safe]
        whole = self._tree([])

        def loss(tree: Tree, words: str, *, of_bytes: bool = False) -> Loss:
            return Loss(tree, words, of_bytes, tree != whole)

        yield loss(self._tree([], synced=True), "the bytes that were not synced", of_bytes=True)
        for index, change in enumerate(unsafe):
            later = [each for each in unsafe[index:] if each.node is change.node]
            yield loss(self._tree(later), f"`{change.call}`, whose directory was not synced")
        yield loss(self._tree(unsafe), "every change to a directory that was not synced")

    def _note(self, call: Call) -> None:
        nodes = dict(self._walk([]))
        node = (
            self._nameless.setdefault(call.path, _Node(b"", b""))
            if call.is_nameless
            else nodes.get(call.path)
        )

        def entry(path: str) -> tuple[_Node, str] | None:
            parent, _, name = path.rpartition("/")
            return (nodes[parent], name) if parent in nodes else None

        if call.kind in ("symlink", "exchange") and not call.changed.startswith(self._leaving_out):
            raise CannotFollow(call, "it models only files, directories and plain renames")
        if call.kind in ("create", "mkdir"):
            empty = b"" if call.kind == "create" else None
            self._changes.append(_Change(call, _Node(empty, empty), None, entry(call.path)))
        elif call.destination and os.path.lexists(self._root / call.destination):
            if node is None and not call.destination.startswith(self._leaving_out):
                raise CannotFollow(call, "the file was written where it does not watch")
            source = entry(call.path) if call.kind == "rename" else None
            node = node or _load(self._root / call.destination)
            self._changes.append(_Change(call, node, source, entry(call.destination)))
        elif call.kind == "syncfs":
            for each in (*nodes.values(), *self._nameless.values()):
                self._sync(each)
        elif node and call.kind in ("unlink", "rmdir", "rename") and not call.destination:
            self._changes.append(_Change(call, node, entry(call.path), None))
        elif node and call.kind in ("write", "truncate"):
            with self._opened or open(self._root / call.path, "rb") as file:
                node.data, self._opened = file.read(), None
            if call.kind == "write" and self._writes_through:
                self._sync(node)
        elif node and call.kind == "sync":
            self._sync(node)

    def _sync(self, node: _Node) -> None:
        node.synced = node.data
        settled = set()
        for change in reversed(self._changes):
            touches = any(entry and entry[0] is node for entry in (change.removed, change.added))
            if touches or change.node in settled or (change.node is node and change.call.kind == "create"):
                change.safe = True
                settled.add(change.node)

    def _tree(self, lost: list[_Change], *, synced: bool = False) -> Tree:
        kept = (
            (path, node) for path, node in self._walk(lost) if path and not path.startswith(self._leaving_out)
        )
        return {path: node.synced if synced else node.data for path, node in kept}

    def _walk(self, lost: list[_Change]) -> Iterator[tuple[str, _Node]]:
        edits: dict[_Node, dict[str, _Node | None]] = {}
        for change in self._changes:
            for entry, node in ((change.removed, None), (change.added, change.node)):
                if entry and change not in lost:
                    edits.setdefault(entry[0], {})[entry[1]] = node
        pending = [("", self._top)]
        while pending:
            path, parent = pending.pop()
            yield path, parent
            for name, child in (parent.entries | edits.get(parent, {})).items():
                pending += [(f"{path}/{name}".removeprefix("/"), child)] if child else []


def _load(path: Path) -> _Node:
    if path.is_dir():
        return _Node(None, None, {child.name: _load(child) for child in path.iterdir()})
    data = path.read_bytes() if path.is_file() else b""
    return _Node(data, data)


def restore(root: Path, top: str, tree: Tree) -> None:
    shutil.rmtree(root / top, ignore_errors=True)
    for path, data in sorted(tree.items()):
        (root / path).mkdir() if data is None else (root / path).write_bytes(data)
