"""A bus at one moment, as every verb sees it.

Files are all that an implementation keeps. The state holds them, what they mean, and the little that they do not
say: in what order things came, and from whom. Paths are from the top of the bus.

A message is known by its bytes, which never change, and is given a number as it arrives. In a verb's `reply`,
`path` is from the top of the bus too, and `message` is the number of the message that is there afterwards.
"""

from collections.abc import Mapping, Set
from typing import Literal, NamedTuple

from busspec.agentbus.queue import layout
from busspec.agentbus.queue.message import Draft, is_token
from busspec.agentbus.records import Record
from busspec.harness import Reply
from busspec.model import ANY, Clauses, Holds, Part, Reads, Span
from busspec.rules import Rule

Files = Mapping[str, bytes]

Link = Literal["symbolic", "hard"]
"""Why a file is not plain. `hard` stands for anything but a symbolic link, a pipe included."""

Key = tuple[str, str, str]
"""A sender, a recipient and a dedupe key."""


class Lease(NamedTuple):
    ends: Span | None
    """Its `expires_at`, if that can be read."""
    data: bytes


class Message(NamedTuple):
    agent: str
    """Whose inbox or quarantine holds it."""
    stage: str
    name: str
    data: bytes
    """For a symbolic link, where it points."""
    lease: Lease | None = None
    """The lease beside it."""
    link: Link | None = None

    @property
    def path(self) -> str:
        return f"{layout.folder(self.agent, self.stage)}/{self.name}"

    def moved(self, stage: str) -> "Message":
        """The same bytes in another stage. Any move may give a new name, and leases have rules of their own."""
        return self._replace(stage=stage, name=ANY, lease=ANY)


class Past(NamedTuple):
    """What the files do not say of a message. It is remembered even if the message is lost."""

    first: Message
    """As it was first seen."""
    draft: Draft | None = None
    """What its sender meant to write, if that is known."""
    by_peer: bool = False
    """Whether another program or a person saved it."""
    recoveries: int = 0
    copy_of: int | None = None
    """Only a broken implementation makes a second file of one message."""


class Claim(NamedTuple):
    """One stay of a message in `processing/`. The claimant knows it by its path."""

    path: str
    message: int
    went_to: str | None = None
    """Once it is over, the stage that the message went on to, or `nowhere`."""


class Bus(NamedTuple):
    registry: Record
    """The last valid registry."""
    config: Record | None = None
    """What `config.json` holds now, or None while it is missing or damaged."""
    messages: Mapping[int, Message] = {}
    """In the order of their paths."""
    states: Mapping[str, bytes] = {}
    """The agents' state records, damaged ones included."""
    strangers: Mapping[str, bytes] = {}
    """Files that someone saved in the bus, and that the protocol does not name."""
    locks: Set[str] = frozenset()
    """The names of those that are held."""

    files: Mapping[str, bytes] = {}
    """Every file, those above included, but for `tmp/` and the directories of other profiles."""
    links: Mapping[str, Link] = {}
    """The files that are not plain."""
    directories: Set[str] = frozenset()

    pasts: Mapping[int, Past] = {}
    next_number: int = 1
    """That of the next message to arrive."""
    claims: tuple[Claim, ...] = ()
    """Every claim that there has been, oldest first."""
    set_last: Mapping[str, tuple[str, Record]] = {}
    """The path and content of the valid state record that was written last for each agent."""
    damaged: Set[str] = frozenset()
    """The dedupe records that someone has spoilt or deleted since their messages were sent."""

    @property
    def agents(self) -> list[str]:
        return [each["id"] for each in self.registry["agents"]]

    @property
    def keys(self) -> dict[Key, int]:
        """The message of each key, but for odd keys, which an implementation may rewrite."""
        drafts = ((number, past.draft) for number, past in self.pasts.items())
        return {key_of(d): number for number, d in drafts if d and d.dedupe_key and is_token(d.dedupe_key)}

    def inside(self, stage: str, agent: str | None = None) -> dict[int, Message]:
        return {n: m for n, m in self.messages.items() if m.stage == stage and agent in (None, m.agent)}


def key_of(draft: Draft) -> Key:
    return draft.sender, draft.recipient, draft.dedupe_key


def message_part(number: int, *inner: str) -> Part:
    return ("messages", number, *inner)


FILES: Part = ("files",)


def lasting(files: Files) -> Files:
    """The messages, the states and the registry."""
    return {
        path: data
        for path, data in files.items()
        if path == layout.CONFIG or path.startswith("state/") or layout.place_of(path)
    }


def refusal(rule: Rule, bus: Bus, reply: Reply, *reasons: str) -> Clauses:
    """An operation that refuses changes nothing that lasts. Where several reasons apply, any will do."""
    expected = f"a refusal with {reasons[0]}, and nothing changed"
    if reply.refused_with(*reasons):
        yield Reads(FILES, lambda files: [Holds(rule, lasting(files) == lasting(bus.files), expected)])
    else:
        yield Holds(rule, False, expected)
