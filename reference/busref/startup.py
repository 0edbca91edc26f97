"""A faster start for the commands that agents run once per message. Nearly all of their time is imports.

This changes modules of the whole process, so it is only for a process that is one such command and nothing else.
"""

import sys
from collections import namedtuple
from types import GenericAlias, ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HURRIED = ("send", "wait", "complete", "state", "status")


def hurry() -> None:
    if sys.version_info < (3, 12):
        # There `datetime` first defines every class in Python, only to replace it with that of `_datetime`.
        sys.modules.setdefault("datetime", __import__("_datetime"))
    if sys.version_info < (3, 14):  # later versions keep a class's annotations elsewhere
        sys.modules.setdefault("typing", _DeferredTyping("typing"))


class _Annotation:
    """Something that only a type checker reads."""

    def __class_getitem__(cls, arguments: object) -> GenericAlias:
        return GenericAlias(cls, arguments)


class _NamedTupleMeta(type):
    def __new__(cls, name: str, bases: object, body: "dict[str, Any]") -> "Any":
        fields = body.get("__annotations__", {})
        made = namedtuple(name, fields, defaults=[body[each] for each in fields if each in body])  # type: ignore[misc]
        for attribute in body.keys() - fields.keys():
            setattr(made, attribute, body[attribute])
        return made


class _DeferredTyping(ModuleType):
    """`typing`, not imported until more than these names is asked of it.

    Importing it, and its check of each field of each named tuple, would be a seventh of a command's time.
    """

    TYPE_CHECKING = False
    Any = Final = Literal = NoReturn = _Annotation
    NamedTuple = type.__new__(_NamedTupleMeta, "NamedTuple", (), {})

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):  # the import system is asking whether this is a package
            raise AttributeError(name)
        if sys.modules.get("typing") is self:
            del sys.modules["typing"]
        return getattr(__import__("typing"), name)
