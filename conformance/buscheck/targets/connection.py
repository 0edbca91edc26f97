"""The conversation that a run keeps going with its target, started again whenever it is lost."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol, Self

from buscheck import signals
from buscheck.errors import NoVerdict, TargetDied
from buscheck.targets.base import Link, Target
from busspec import harness
from busspec.harness import Reply


class Hello(NamedTuple):
    name: str
    version: str
    profiles: list[str]
    capabilities: list[str]


class _DiedOnHello(NoVerdict):
    pass


class Spare(Protocol):
    def kill(self) -> None: ...


class Connection:
    def __init__(self, target: Target, timeout: float) -> None:
        self.target = target
        self.timeout = timeout
        self.has_worked = False
        """Whether the target has ever answered a profile's verb. One that has not is no implementation yet."""
        self.spares: list[Spare] = []
        """Idle conversations that are kept from one trial to the next."""
        self.naps: dict[str, int] = {}
        """By model, for how many glances a racing process has slept with nobody to wait for."""
        self.survived: set[Hashable] = set()
        """Wreckage that it has been seen to recover from. Many crash points leave the same."""
        self._link: Link | None = None
        self._greeting: Reply | None = None
        self.may_be_noisy = False
        self._died = False
        self._alternatives: dict[str, Connection] = {}

    def best_for(self, capability: str | None) -> "Connection":
        """This connection, or one by the target's way of offering the capability."""
        if (
            capability
            and capability not in self._alternatives
            and (other := self.target.alternative(capability))
        ):
            self._alternatives[capability] = Connection(other, self.timeout)
        return self._alternatives.get(capability or "", self)

    @property
    def greeting(self) -> Reply:
        """The whole reply to `hello`."""
        if self._greeting is None:
            self._link, self._greeting = self.greet()
        return self._greeting

    @property
    def hello(self) -> Hello:
        reply = self.greeting
        return Hello(reply["name"], reply["version"], reply["profiles"], reply.get("capabilities", []))

    def greet(self, prefix: Sequence[str] = ()) -> tuple[Link, Reply]:
        """Start another conversation, which the caller has to close."""
        if not self._died:
            return self._greet(prefix)
        self.target.revive()
        self._died = False
        try:
            return self._greet(prefix)
        except _DiedOnHello:  # a server that is still going down can accept one more connection
            return self._greet(prefix)

    def _greet(self, prefix: Sequence[str]) -> tuple[Link, Reply]:
        link = self.target.connect(prefix)
        try:
            reply = link.call("hello", {"protocol": harness.PROTOCOL}, self.timeout)
            if not reply.ok:
                raise link.trouble(f"refused hello for protocol {harness.PROTOCOL}")
        except BaseException as error:
            link.kill()
            if isinstance(error, TargetDied):
                raise _DiedOnHello(str(error)) from None
            raise
        self.may_be_noisy = link.may_be_noisy
        return link, reply

    @property
    def link(self) -> Link:
        if self._link is None:
            self._link, self._greeting = self.greet()
        return self._link

    @property
    def last_error(self) -> Exception | None:
        return self._link.last_error if self._link else None

    @property
    def last_trace(self) -> str:
        return self._link.last_trace if self._link else ""

    def call(self, op: str, fields: Mapping[str, object], patience: float = 0) -> Reply:
        try:
            reply = self.link.call(op, fields, self.timeout + patience)
        except BaseException as error:
            self._died = isinstance(error, TargetDied)
            self.drop()
            raise
        self.has_worked |= "." in op
        return reply

    def drop(self) -> None:
        """Kill the conversation. The next call starts another."""
        link, self._link = self._link, None
        if link:
            link.kill()

    def close(self) -> None:
        try:
            if self._died and not self.target.owned:  # whoever comes next finds it working
                with suppress(NoVerdict):
                    self.greet()[0].close()
            if self._link:
                self._link.close()
        finally:
            with signals.held():
                self.drop()
                while self._alternatives:
                    self._alternatives.popitem()[1].close()
                while self.spares:
                    self.spares.pop().kill()
                self.target.end_strays()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
