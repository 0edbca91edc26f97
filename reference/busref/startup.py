"""A faster start for the commands that agents run once per message. Nearly all of their time is imports.

Three modules of the standard library would take a fifth of it, and these commands need little of them. So each is
imported only when more is asked of it, or when a module that is not ours asks. That changes the whole process, and is
only for one that is such a command and nothing else.
"""

import sys
from collections import namedtuple
from types import GenericAlias, ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HURRIED = ("send", "wait", "complete", "state", "status")


def hurry() -> None:
    _defer("signal", vars(__import__("_signal")))  # the same, but with numbers for enums
    if sys.version_info < (3, 12):  # there it defines every class in Python, only to replace it
        _defer("datetime", vars(__import__("_datetime")))
    if sys.version_info < (3, 14):  # later versions keep a class's annotations elsewhere
        annotations = dict.fromkeys(("Any", "Final", "Literal", "NoReturn"), _Annotation)
        named_tuple = type.__new__(_NamedTupleMeta, "NamedTuple", (), {})
        _defer("typing", {**annotations, "NamedTuple": named_tuple, "TYPE_CHECKING": False})


def _defer(module: str, enough: dict[str, object]) -> None:
    def attribute(name: str) -> object:
        if name == "__path__":  # the import system is asking whether it is a package
            raise AttributeError(name)
        if name in enough and sys._getframe(1).f_globals["__name__"].startswith(("busref.", "busspec.")):
            return enough[name]
        if sys.modules.get(module) is stand_in:
            del sys.modules[module]
        return getattr(__import__(module), name)

    stand_in = ModuleType(module)
    vars(stand_in)["__getattr__"] = attribute
    sys.modules.setdefault(module, stand_in)


class _Annotation:
    """Something that only a type checker reads."""

    def __class_getitem__(cls, arguments: object) -> GenericAlias:
        return GenericAlias(cls, arguments)


class _NamedTupleMeta(type):
    """As that of `typing`, but it does not check the type of each field."""

    def __new__(cls, name: str, bases: object, body: "dict[str, Any]") -> "Any":
        fields = body.get("__annotations__", {})
        own = {key: value for key, value in body.items() if key not in fields}

        def finish() -> None:
            real = namedtuple(name, fields, defaults=[body[each] for each in fields if each in body])  # type: ignore[misc]
            for key in vars(real).keys() - own.keys():
                setattr(made, key, vars(real)[key])

        def first_instance(kind: type, /, *values: object, **named: object) -> object:
            finish()
            return kind(*values, **named)

        made = _Unfinished(
            name, (tuple,), own | {"__slots__": (), "__new__": first_instance, "_finish": finish}
        )
        return made


class _Unfinished(type):
    """A named tuple that gets its fields when it is first used. Most are the judge's, and a command never does."""

    def __getattr__(cls, name: str) -> "Any":
        cls._finish()
        return type.__getattribute__(cls, name)
