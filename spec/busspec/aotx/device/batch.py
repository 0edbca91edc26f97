"""Many threads at once.

An append takes its writer's next count, and the next record sequence. Each step is atomic but the pair need
not be, so of two messages from one writer the one with the higher count may have the lower sequence. Any
order of those steps is legal. What every order has in common is below.

What is just as wrong on one thread is no matter of threads, and the rule for one append takes the blame.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from busspec.aotx.device import admission, counting, record
from busspec.aotx.device.state import Accepted, Call, Device, Written
from busspec.aotx.drain.sources import bus_schema, transport
from busspec.model import Clauses, Holds, Words
from busspec.rules import Rule, implied, must

MAX_WRITERS = 8

BATCH_RECORDS = must(
    "device.batch.records",
    "Appends made at once each get a record and a sequence of their own, as they would alone.",
    implied(transport("The four rings"), "every kernel writes to the one ring of records"),
    follows=("device.seq.rising", "device.seq.contiguous"),
)
BATCH_COUNTS = must(
    "device.batch.counts",
    "Appends made at once by one writer take its next counts, each once, in any order.",
    implied(bus_schema("Sequence numbers"), "a writer counts its messages, whichever threads send them"),
)
BATCH_REFUSALS = must(
    "device.batch.refusals",
    "Refusals made at once each raise a counter.",
    bus_schema("The writer identity"),
)
RULES = (BATCH_RECORDS, BATCH_COUNTS, BATCH_REFUSALS)


def calls(first: Call, writers: Sequence[int], count: int) -> list[Call]:
    """What the harness's batch stands for.

    Writers take turns, and ticks and texts differ, so a record shows which thread wrote each part of it.
    """
    return [
        first._replace(
            writer=writers[thread % len(writers)],
            text=first.text[thread % max(len(first.text), 1) :],
            tick=(first.tick + thread) % 2**64,
        )
        for thread in range(count)
    ]


class Thread(NamedTuple):
    call: Call
    seq: int
    """0 for a refusal."""
    record: Written | None
    """What the device holds at that sequence."""


class Suspicion(NamedTuple):
    """A broken clause, unless the same call breaks one of the rules `alone` with no other thread."""

    clause: Holds
    call: Call
    alone: Sequence[Rule]


def batch(
    device: Device,
    threads: Sequence[Thread],
    refusals: int,
    broken_alone: Mapping[Call, Collection[str]] = {},
) -> Clauses:
    """`refusals` is the counters' sum afterwards. `broken_alone` has the rules that each suspected call broke."""
    found = suspicions(device, threads, refusals)
    writers = Counter(each.call.writer for each in threads if each.seq)
    arose = {
        BATCH_RECORDS: True,
        BATCH_COUNTS: max(writers.values(), default=0) > 1 and not any(_records(device, threads)),
        BATCH_REFUSALS: len(_rightly_refused(device, threads)) > 1,
    }
    suspected = {each.clause.rule for each in found}
    yield from (Holds(rule, True, "") for rule in arose if arose[rule] and rule not in suspected)
    for clause, call, alone in found:
        if not any(rule.id in broken_alone.get(call, ()) for rule in alone):
            yield clause


def after(device: Device, threads: Sequence[Thread], refusals: int) -> Device:
    """The device as the threads show it."""
    accepted = {seq: Accepted(call, written) for call, seq, written in threads if written}
    highest = dict(sorted((call.writer, written.writer_seq) for call, written in accepted.values()))
    seqs = [each.seq for each in threads]
    device = counting.followed(device, highest, max(device.last_seq, *seqs), is_certain=all(seqs))
    return device._replace(refusals=refusals, messages={**device.messages, **dict(sorted(accepted.items()))})


def suspicions(device: Device, threads: Sequence[Thread], refusals: int) -> list[Suspicion]:
    """The first of each sort."""
    found = list(_records(device, threads)) or [*_counts(device, threads), *_holes(device, threads)]
    first: dict[object, Suspicion] = {}
    for each in (*found, *_refusals(device, threads, refusals - device.refusals)):
        first.setdefault((each.clause.rule, *each.alone), each)
    return list(first.values())


def _records(device: Device, threads: Sequence[Thread]) -> Iterator[Suspicion]:
    uses = Counter(each.seq for each in threads)
    for number, thread in enumerate(threads):
        for alone, expected, observed in _problems(device, thread, is_shared=uses[thread.seq] > 1):
            clause = Holds(BATCH_RECORDS, False, f"for thread {number}, {expected}", observed)
            yield Suspicion(clause, thread.call, alone)


def _problems(
    device: Device, thread: Thread, is_shared: bool
) -> Iterator[tuple[list[Rule], str, Words | None]]:
    call, seq, written = thread
    of_writer = admission.writer_rule(call.writer, device.slots)
    of_sequences = [counting.SEQ_RETURNED, counting.SEQ_RISING]
    if admission.objections(call, device.slots):
        if seq:
            yield [of_writer], "a refusal", f"record {seq}"
    elif not seq:
        of_message = [admission.KIND_SEVEN, admission.PROVENANCE_FINDING, record.TEXT_WHOLE]
        yield [of_writer, *of_message], "a record", "a refusal"
    elif is_shared or seq <= device.last_seq:
        yield of_sequences, "a sequence of its own", f"sequence {seq}, which another message has too"
    elif written is None or written.seq != seq:
        yield of_sequences, f"record {seq}", "the device holds no such record"
    else:
        for rule, held, expected, observed in record.fields(call, written):
            if not held:
                yield [rule, counting.SEQ_RETURNED], expected() if callable(expected) else expected, observed


def _counts(device: Device, threads: Sequence[Thread]) -> Iterator[Suspicion]:
    for writer, call in {each.call.writer: each.call for each in threads if each.record}.items():
        taken = sorted(
            each.record.writer_seq for each in threads if each.record and each.call.writer == writer
        )
        # Where the counts start is another rule's matter, unless the writer's last count is certain.
        last = taken[0] - 1 if device.refused.get(writer) else device.counts.get(writer, taken[0] - 1)
        if not are_next(taken, last):
            expected = f"for writer {writer}, the counts {last + 1} to {last + len(taken)}, each once"
            yield Suspicion(
                Holds(BATCH_COUNTS, False, expected, f"the counts {taken}"), call, [counting.COUNT_NEXT]
            )


def _holes(device: Device, threads: Sequence[Thread]) -> Iterator[Suspicion]:
    accepted = {each.seq: each.call for each in threads if each.seq}
    if (seqs := sorted(accepted)) and device.bus_only:
        last = device.last_seq if device.last_seq and device.last_seq_is_certain else seqs[0] - 1
        if not are_next(seqs, last):
            expected = f"the sequences {last + 1} to {last + len(seqs)}"
            clause = Holds(BATCH_RECORDS, False, expected, f"the sequences {seqs}")
            yield Suspicion(clause, accepted[seqs[0]], [counting.SEQ_CONTIGUOUS])


def _refusals(device: Device, threads: Sequence[Thread], rise: int) -> Iterator[Suspicion]:
    refused = _rightly_refused(device, threads)
    for call in {each.writer: each for each in refused}.values() if rise < len(refused) else ():
        clause = Holds(
            BATCH_REFUSALS, False, f"the counters to rise by {len(refused)}", f"their sum changed by {rise}"
        )
        yield Suspicion(
            clause, call, [admission.REFUSAL_COUNTED, admission.writer_rule(call.writer, device.slots)]
        )


def _rightly_refused(device: Device, threads: Sequence[Thread]) -> list[Call]:
    return [call for call, seq, _ in threads if not seq and admission.objections(call, device.slots)]


class Rise(NamedTuple):
    """How far the shared numbers moved while threads repeated one call. None where that cannot be told."""

    refusals: int | None = None
    counts: int | None = None
    seqs: int | None = None


def storm(appends: int, together: Rise, in_turn: Rise | None = None) -> Clauses:
    """Threads made so many `appends` in all. An update that is lost once in a million shows in the totals.

    `in_turn` is from the same appends, one thread after another. A number that falls short there too is no race.
    """
    rules = {"refusals": BATCH_REFUSALS, "counts": BATCH_COUNTS, "seqs": BATCH_RECORDS}
    words = {
        "refusals": "the refusal counters",
        "counts": "the writer's count",
        "seqs": "the record sequence",
    }
    for name, rise in together._asdict().items():
        if rise is not None and (rise >= appends or (in_turn and (getattr(in_turn, name) or 0) >= appends)):
            yield Holds(
                rules[name], rise >= appends, f"{words[name]} to rise by {appends}", f"a rise of {rise}"
            )


def are_next(taken: Sequence[int], last: int) -> bool:
    """Whether these are the numbers that follow `last`, in any order."""
    return sorted(taken) == list(range(last + 1, last + 1 + len(taken)))
