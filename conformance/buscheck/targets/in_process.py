"""A factory object, run in the suite's own process, where a debugger and coverage can follow it."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from buscheck.targets.base import MARK, Link, Target
from buscheck.targets.replies import Json
from buscheck.targets.serve import answer

Factory = Callable[[], Any]


class InProcessLink(Link):
    def __init__(self, factory: Factory, mark: str) -> None:
        super().__init__()
        self._implementation = factory()
        self._mark = mark

    def exchange(self, request: Json, timeout: float) -> Json:
        """Nothing can interrupt a call, so there is no timeout."""
        outer = os.environ.get(MARK)
        os.environ[MARK] = self._mark
        try:
            line, self.last_error = answer(self._implementation, json.dumps(request))
        except SystemExit as leaving:
            raise self.trouble(f"exited with {leaving.code!r} before it replied", died=True) from leaving
        finally:
            os.environ.pop(MARK, None)
            os.environ.update({} if outer is None else {MARK: outer})
        reply: Json = json.loads(line)
        return reply

    def close(self) -> None:
        self._implementation = None


class InProcess(Target):
    traceable = False

    def __init__(self, factory: Factory) -> None:
        super().__init__(name_of(factory), {})
        self._factory = factory

    def connect(self, prefix: Sequence[str] = ()) -> Link:
        # The mark lets the suite tell which processes the implementation has started.
        return InProcessLink(self._factory, self.environment()[MARK])


def name_of(factory: Factory) -> str:
    """As `--python` would take it, if it can be imported."""
    named = factory if hasattr(factory, "__qualname__") else type(factory)
    return f"{named.__module__}:{named.__qualname__}"
