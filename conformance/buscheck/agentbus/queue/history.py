"""The little that the files do not say: what happened first, and who did it."""

from collections import Counter
from dataclasses import dataclass, field

from buscheck.agentbus.queue.view import View, stage_of
from buscheck.agentbus.workspace import File
from busspec.agentbus.queue import layout, recovery, sending
from busspec.rules import Rule

MANY_RECOVERIES = 5


@dataclass
class Claim:
    path: str
    message: File
    went_to: str | None = None
    """The stage that the message went on to, once this claim was over."""


@dataclass
class History:
    numbers: dict[bytes, int] = field(default_factory=dict)
    """Each message's bytes, numbered in order of arrival."""
    claims: list[Claim] = field(default_factory=list)
    recoveries: Counter[bytes] = field(default_factory=Counter)
    saved_by_peer: set[bytes] = field(default_factory=set)
    long_typed: set[bytes] = field(default_factory=set)
    keys: dict[tuple[str, str, str], File] = field(default_factory=dict)
    """The message of each sender, recipient and key."""
    damaged_records: set[str] = field(default_factory=set)
    last_state: dict[str, str] = field(default_factory=dict)
    """The path of the record that was written last for each agent."""
    strangers: set[str] = field(default_factory=set)

    def follow(self, before: View, after: View) -> None:
        if before.messages == after.messages:
            return
        for claim in self.claims:
            if claim.went_to is None and after.messages.get(claim.path) != claim.message:
                claim.went_to = next(map(stage_of, after.places(claim.message)), "nowhere")
                self.recoveries[claim.message.data] += claim.went_to == layout.NEW
        for path, message in after.messages.items():
            self.numbers.setdefault(message.data, len(self.numbers) + 1)
            if stage_of(path) == layout.PROCESSING and before.messages.get(path) != message:
                self.claims.append(Claim(path, message))

    def label(self, message: File) -> str:
        return f"message {self.numbers.setdefault(message.data, len(self.numbers) + 1)}"

    def strain(self, message: File) -> Rule | None:
        """The rule to blame if a message that is hard on its name gets stuck."""
        if message.data in self.long_typed:
            return sending.DELIVERABLE
        return recovery.REPEATABLE if self.recoveries[message.data] >= MANY_RECOVERIES else None
