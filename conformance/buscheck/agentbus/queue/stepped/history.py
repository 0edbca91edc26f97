"""A race's operations as actions of the abstract inbox."""

import math
from collections.abc import Iterator, Sequence

from buscheck.agentbus.queue.stepped.bench import BRIEF_LEASE_SECONDS, GIVENS, Bench
from buscheck.agentbus.queue.view import name_of
from buscheck.stepping import linearize
from buscheck.stepping.linearize import Event
from buscheck.stepping.race import Operation
from busspec.agentbus.queue import abstract, layout
from busspec.agentbus.queue.abstract import Action, Claim, Complete, Entry, Look, Recover, Send


class History:
    """Of one agent's inbox, once every operation has answered."""

    def __init__(self, bench: Bench, operations: Sequence[Operation], agent: str) -> None:
        self._bench, self._operations, self._agent = bench, operations, agent
        self._mine = [
            n for n, note in bench.notes.items() if note.agent == agent and note.given != "unreadable"
        ]
        self.events = [event for operation in operations for event in self._events(operation)]

    def verdict(self) -> linearize.Verdict[Action]:
        notes, stages = self._bench.notes, self._bench.stages()
        initial = frozenset(
            self._entry(number)._replace(stage=GIVENS[given][0], lease_ends=given == "expired")
            for number in self._mine
            if (given := notes[number].given)
        )
        look = Look(frozenset((number, stages[number]) for number in self._mine if number in stages))
        return linearize.check(initial, abstract.step, [*self.events, Event(look, math.inf, math.inf)])

    def _entry(self, number: int) -> Entry:
        name = next((name_of(path) for path, seen in self._bench.seen.items() if seen == number), "")
        return Entry(number, name[:17], self._bench.notes[number].key)

    def _events(self, operation: Operation) -> Iterator[Event[Action]]:
        bench, fields, reply = self._bench, operation.request.fields, operation.reply

        def event(action: Action, *, certain: bool = reply.ok) -> Event[Action]:
            return Event(action, operation.start, operation.end, certain)

        match operation.request.op.removeprefix("queue."):
            case "send" if fields["to"] == self._agent:
                yield event(Send(self._entry(bench.number_sent(operation.request)), bench.named_by(reply)))
            case "wait" if fields["agent"] == self._agent and (not reply.ok or reply["path"]):
                brief = fields["lease_seconds"] == BRIEF_LEASE_SECONDS
                for number in [bench.named_by(reply) or 0] if reply.ok else self._mine:
                    # A claim that broke may have got no lease.
                    yield event(Claim(number, brief or not reply.ok, self._newcomers(operation)))
            case "complete" if (number := bench.number_at(str(fields["path"])) or 0) in self._mine:
                if not reply.refused_with("not-a-claim"):
                    yield event(Complete(number))
            case "recover":
                # It need not say what it recovered.
                paths = (
                    f"{layout.folder(self._agent, layout.NEW)}/{each.get('name')}"
                    for each in reply.get("recovered", [])
                )
                reported = {bench.seen.get(path) for path in paths}
                for number in self._mine:
                    if number in reported or self._may_expire(number):
                        yield event(Recover(number), certain=number in reported)

    def _newcomers(self, claim: Operation) -> frozenset[int]:
        found: set[int] = set()
        for operation in (each for each in self._operations if each.start < claim.end):
            if operation.request.op == "queue.send" and claim.start < operation.end:
                found.add(self._bench.number_sent(operation.request))
            elif operation.request.op == "queue.recover":  # whose new names may sort anywhere
                found.update(filter(self._may_expire, self._mine))
        return frozenset(found)

    def _may_expire(self, number: int) -> bool:
        return self._bench.notes[number].given == "expired" or any(
            each.request.op == "queue.wait"
            and (
                not each.reply.ok
                or (
                    each.request.fields["lease_seconds"] == BRIEF_LEASE_SECONDS
                    and self._bench.named_by(each.reply) == number
                )
            )
            for each in self._operations
        )


def told(action: Action) -> str:
    match action:
        case Look():
            places = ", ".join(f"message {number} in {stage}/" for number, stage in sorted(action.stages))
            return f"end with {places or 'no message'}"
        case Send() if action.answer not in (None, action.entry.message):
            return f"send {action.entry.message}, answered with {action.answer}"
        case Send():
            return f"send {action.entry.message}"
    return f"{type(action).__name__.lower()} {action.message or 'a message that was never there'}"
