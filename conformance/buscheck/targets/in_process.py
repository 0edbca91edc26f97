"""A factory object, run in the suite's own process, where a debugger and coverage can follow it."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any
from unittest.mock import patch

from buscheck.targets.base import MARK, Link, Target
from buscheck.targets.replies import Json
from buscheck.targets.serve import answer

Factory = Callable[[], Any]


class InProcessLink(Link):
    def __init__(self, factory: Factory, environment: dict[str, str]) -> None:
        super().__init__()
        self._implementation = factory()
        self._environment = environment

    def exchange(self, request: Json, timeout: float) -> Json:
        """Nothing can interrupt a call, so there is no timeout."""
        try:
            with patch.dict(os.environ, self._environment):
                line, self.last_error = answer(self._implementation, json.dumps(request))
        except SystemExit as leaving:
            raise self.trouble(f"exited with {leaving.code!r} before it replied", died=True) from leaving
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
        return InProcessLink(self._factory, {MARK: self.environment()[MARK]})


def name_of(factory: Factory) -> str:
    """As `--python` would take it, if it can be imported."""
    named = factory if hasattr(factory, "__qualname__") else type(factory)
    return f"{named.__module__}:{named.__qualname__}"
