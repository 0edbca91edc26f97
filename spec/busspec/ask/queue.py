"""A message's life: what a `send`, a `wait`, a `complete` or a `recover` might do."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar

from busspec import harness
from busspec.agentbus import instants, records
from busspec.agentbus.queue import (
    bystanders,
    claiming,
    completing,
    layout,
    message,
    reading,
    recovery,
    registry,
    sending,
)
from busspec.agentbus.queue.claiming import LEASE_SUFFIX, Wait
from busspec.agentbus.queue.layout import NEW, PROCESSED, PROCESSING
from busspec.agentbus.queue.recovery import Recover
from busspec.agentbus.queue.sending import Send
from busspec.agentbus.queue.state import Bus, Message, Past, key_of
from busspec.ask.outcomes import Outcome, Situation, Steps
from busspec.harness import Reply
from busspec.model import Clause, Span
from busspec.refusal import Refused

NEW_YEAR = 1_767_225_600_000
"""2026-01-01, in milliseconds. Each request takes one."""
MOST_CLAIMS = 10
"""For `recover`, which has an outcome for every set of claims."""

_SEND, _WAIT, _RECOVER = Send(), Wait(), Recover()
_EMPTY = Bus(registry.DEFAULT, registry.DEFAULT, files={layout.CONFIG: records.pretty(registry.DEFAULT)})
_REFUSAL = {"ok": False, "error": harness.REFUSED}
"""It stands for any reason."""

Verb = Callable[[Reply], Iterable[Clause]]
Edits = Mapping[str, bytes | None]
"""By path. None deletes a file."""
_NO_EDITS: Edits = {}


@dataclass(frozen=True)
class Queue(Situation):
    """An empty bus with the agents `codex` and `antigravity`."""

    state: Bus = _EMPTY
    now: int = NEW_YEAR

    def __repr__(self) -> str:
        def told(number: int, each: Message) -> str:
            ends = each.lease and each.lease.ends
            left = (ends.first - self.now) / 1000 if ends else None
            lease = (
                "" if left is None else f", leased for {left:.0f} s more" if left > 0 else ", its lease ended"
            )
            return f"message {number} in {layout.folder(each.agent, each.stage)}{lease}"

        return f"<Queue: {'; '.join(told(*each) for each in sorted(self.state.messages.items())) or 'empty'}>"

    @property
    def _instant(self) -> Span:
        return Span(self.now, self.now)

    def _outcome(
        self,
        words: str,
        verb: Verb,
        reply: Mapping[str, Any],
        edits: Edits = _NO_EDITS,
        draft: message.Draft | None = None,
    ) -> Outcome:
        files = {path: data for path, data in {**self.state.files, **edits}.items() if data is not None}
        after = reading.read(self.state, files, {}, frozenset(), lambda each: (None, Past(each, draft)))
        named = next((n for n, each in after.messages.items() if each.path == reply.get("path")), None)
        clauses = verb(Reply({"ok": True, "path": None, "message": named, **reply}))
        return self.judged(words, bystanders.framed(self.state, clauses), Queue(after, self.now + 1))

    def _send(
        self,
        from_: str = _SEND.from_,
        to: str = _SEND.to,
        type: str = _SEND.type,
        subject: str = _SEND.subject,
        body: str = _SEND.body,
        dedupe_key: str = "",
        related_commit: str = "",
    ) -> Iterator[Outcome]:
        bus, ask = self.state, Send(from_, to, type, subject, body, dedupe_key, related_commit)

        def verb(reply: Reply) -> Iterable[Clause]:
            return sending.send(bus, ask, reply, self._instant, _as_yaml)

        if publication := self._publication(ask.draft):
            path = {"path": next(iter(publication))}
            yield self._outcome(f"publishes message {bus.next_number}", verb, path, publication, ask.draft)
        earlier = bus.messages.get(bus.keys.get(key_of(ask.draft), 0))
        yield self._outcome("succeeds, and publishes nothing", verb, {"path": earlier and earlier.path})
        yield self._outcome("refuses", verb, _REFUSAL)

    def _publication(self, given: message.Draft) -> Edits:
        try:
            draft = message.tidy(given)
        except Refused:
            return {}
        its_id = sending.key_hash(draft) if draft.dedupe_key else f"{self.state.next_number:x}".ljust(32, "g")
        name = sending.name(instants.stamp(self.now), draft.type, its_id)
        record = {sending.record_path(its_id): records.pretty(sending.record(its_id, name, self.now))}
        published = {f"{layout.folder(draft.recipient, NEW)}/{name}": message.render(draft, its_id, self.now)}
        return published | (record if draft.dedupe_key else {})

    def _wait(
        self, agent: str = _WAIT.agent, lease_seconds: float = _WAIT.lease_seconds
    ) -> Iterator[Outcome]:
        def verb(reply: Reply) -> Iterable[Clause]:
            return claiming.wait(self.state, Wait(agent, lease_seconds), reply, self._instant)

        lease = records.pretty(claiming.lease(self.now, _milliseconds(lease_seconds), 1, "host", "token"))
        for number, each in self.state.inside(NEW, agent).items():
            path, edits = _move(each, PROCESSING)
            yield self._outcome(
                f"claims message {number}", verb, {"path": path}, {**edits, path + LEASE_SUFFIX: lease}
            )
        yield self._outcome("times out", verb, {})
        yield self._outcome("refuses", verb, _REFUSAL)

    def _complete(self, pick: int = 0) -> Iterator[Outcome]:
        if not (claims := self.state.claims):
            raise ValueError("there has been no claim to complete")
        claim = claims[-1 - pick % len(claims)]
        claimed = self.state.messages[claim.message]

        def verb(reply: Reply) -> Iterable[Clause]:
            return completing.complete(self.state, claim, reply, self._instant)

        if claimed.stage != PROCESSED:
            path, edits = _move(claimed, PROCESSED)
            yield self._outcome(f"completes message {claim.message}", verb, {"path": path}, edits)
        yield self._outcome("succeeds, and changes nothing", verb, {"path": claimed.path})
        yield self._outcome("refuses", verb, _REFUSAL)

    def _recover(
        self, agent: str | None = None, stale_after_seconds: float = _RECOVER.stale_after_seconds
    ) -> Iterator[Outcome]:
        claims = self.state.inside(PROCESSING)
        if len(claims) > MOST_CLAIMS:
            raise ValueError(f"recover can be asked of at most {MOST_CLAIMS} claims")
        leases = {
            number: records.read(each.lease and each.lease.data) or {} for number, each in claims.items()
        }
        since = {number: instants.read(each.get("claimed_at")) or 0 for number, each in leases.items()}
        ask = Recover(agent, _milliseconds(stale_after_seconds) / 1000)

        def verb(reply: Reply) -> Iterable[Clause]:
            claimed = {number: Span(at, at) for number, at in since.items()}
            return recovery.recover(self.state, ask, reply, self._instant, claimed)

        for chosen in (each for size in range(len(claims), -1, -1) for each in combinations(claims, size)):
            edits, recovered = dict[str, bytes | None](), []
            for each in map(claims.__getitem__, chosen):
                name = f"{each.name.partition('-')[0]}-recovered-{self.now}.md"
                edits |= _move(each, NEW, name)[1]
                recovered.append(recovery.recovered_message(each.agent, name, each.name))
            words = f"takes back {' and '.join(f'message {number}' for number in chosen) or 'nothing'}"
            yield self._outcome(words, verb, {"recovered": recovered}, edits)
        if agent and agent not in self.state.agents:
            yield self._outcome("refuses", verb, _REFUSAL)

    def _pass_time(self, seconds: float) -> Iterator[Outcome]:
        yield Outcome("time passes", (), (), Queue(self.state, self.now + _milliseconds(seconds)))

    steps: ClassVar[Steps] = {
        "send": _send,
        "wait": _wait,
        "complete": _complete,
        "recover": _recover,
        "pass-time": _pass_time,
    }


def _as_yaml(header: str) -> object:
    """The spec has no YAML parser, and needs none for a header that `message.render` wrote."""
    parsed = message.parse(f"{header}\n---\n".encode())
    return parsed and {name: message.readings(value)[0] for name, value in parsed.fields.items()}


def _move(moving: Message, stage: str, name: str | None = None) -> tuple[str, Edits]:
    path = moving._replace(stage=stage, name=name or moving.name).path
    return path, {moving.path: None, moving.path + LEASE_SUFFIX: None, path: moving.data}


def _milliseconds(seconds: float) -> int:
    if not 0 < seconds <= 10**9:
        raise ValueError(f"{seconds!r} is not a number of seconds above 0 and up to 1e9")
    return max(round(seconds * 1000), 1)
