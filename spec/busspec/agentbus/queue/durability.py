"""A process can be killed between any two of its system calls, and any of them can fail.

An operation that was never answered, or that answered with an error, may or may not have happened. Its caller
does it again, and someone runs `recover`. Only a keyed send is once-only: repeating any other may add a second
message, and a claim that was cut short is delivered again once it is recovered.

Nothing here says again what a verb does. Each function reads the verb's own clauses.
"""

from collections.abc import Callable, Iterable

from busspec import judging
from busspec.agentbus import records
from busspec.agentbus.queue import (
    bystanders,
    claiming,
    completing,
    invariants,
    lifetime,
    quarantine,
    registry,
    sending,
    states,
)
from busspec.agentbus.queue.layout import PROCESSED, PROCESSING, QUARANTINE
from busspec.agentbus.queue.state import Bus, Key, message_part
from busspec.agentbus.sources import overview
from busspec.harness import Reply
from busspec.model import Becomes, Clause, Clauses, Holds, Reads, Stays
from busspec.rules import Rule, implied, must, should

Verb = Callable[[Bus, Reply], Iterable[Clause]]
"""A verb with its request filled in."""


def outline(bus: Bus) -> Bus:
    """A move may take several steps, with the lease or a new name first. So only stages count in this chapter."""
    return bus._replace(messages={n: each._replace(name="", lease=None) for n, each in bus.messages.items()})


def _in_outline(bus: Bus, clauses: Iterable[Clause], rule: Rule, expected: str) -> Clauses:
    def verdict(after: Bus) -> Clauses:
        broken = [each for each in judging.judge(clauses, outline(bus), outline(after)) if not each.held]
        words = (each.expected if isinstance(each.expected, str) else each.expected() for each in broken)
        yield Holds(rule, not broken, "; ".join([expected, *dict.fromkeys(words)]))

    yield Reads((), verdict)


HARMLESS = must(
    "queue.crash.harmless",
    "An operation that is cut short loses no message, state or agent, and makes no move but its own.",
    implied(overview("Architecture"), "it promises crash recovery, and what is lost cannot be recovered"),
    follows=("queue.message.one-stage", "queue.publish.atomic"),
)


def cut_short(bus: Bus, verb: Verb, rule: Rule = HARMLESS) -> Clauses:
    """Each part is as it was, or as some successful answer would have left it. A `clean` may leave anything.

    A `wait` may claim a file first and read it then, so even a bad one may be left in `processing/`.
    """
    waiting = {n: each for agent in bus.agents for n, each in claiming.inbox(bus, agent).items()}
    fit = [number for number, each in waiting.items() if each.fit]
    unread = {message_part(n): bus.messages[n].moved(PROCESSING) for n in waiting if n not in fit}
    answers = [Reply({"ok": True, "message": number, "recovered": []}) for number in (None, *fit)]
    whole = [
        clause._replace(values=[*clause.values, unread[clause.part]])
        if isinstance(clause, Becomes) and clause.part in unread
        else clause
        for clause in bystanders.framed(bus, (clause for answer in answers for clause in verb(bus, answer)))
    ]
    if any(isinstance(each, Becomes) and each.rule == lifetime.CLEAN_REMOVES for each in whole):
        whole = []

    def in_part() -> Clauses:
        for clause in judging.cut_short(rule, whole, outline(bus)):
            if isinstance(clause, Stays):  # a file too many is for `invariants` to find
                yield clause._replace(may_grow=True)
            elif isinstance(clause, Becomes):
                yield clause._replace(expected=f"{' '.join(map(str, clause.part))} as before, or as asked")

    return _in_outline(bus, in_part(), rule, "all that the bus held before")


# A full disk, or an I/O error. An operation may carry on past a failure that does not matter to it.

HONEST = must(
    "queue.error.honest",
    "An operation that meets a failing disk either does its work or says that it failed.",
    implied(overview("Protocol and recovery"), "an atomic operation that answers with success has happened"),
)
EXPLAINED = should("queue.error.explained", "An operation that a failing disk stops answers, and says why.")

WORK = (
    *(sending.PUBLISHED, sending.ONCE, claiming.MOVES, completing.COMPLETES, completing.IDEMPOTENT),
    *(states.APPENDED, registry.ADDED, lifetime.CLEAN_REMOVES),
)
"""What success promises even then. A `recover` may pass over a claim, since it says which it took back."""


def work_done(bus: Bus, verb: Verb, reply: Reply, rule: Rule, expected: str) -> Clauses:
    timed_out = reply.get("path", "") is None
    clauses = () if timed_out else verb(bus, reply)
    work = [each for each in clauses if isinstance(each, Holds | Becomes) and each.rule in WORK]
    return _in_outline(bus, work, rule, expected)


def answer_to_a_failing_disk(bus: Bus, verb: Verb, reply: Reply, *, died: bool) -> Clauses:
    expected = "an error, or else its work done"
    if reply.ok:
        yield from work_done(bus, verb, reply, HONEST, expected)
    else:
        yield Holds(HONEST, True, expected)
        explained = not died and (reply.get("detail") or "").strip()
        yield Holds(EXPLAINED, explained, "an answer with a `detail` for people", reply.__str__)


# Putting the bus to use again. After a power cut, `instead` is the rule of that loss, which takes all the blame.

RESUMES = must(
    "queue.crash.resumes",
    "Once a crash's locks are stale, the request it cut short can be repeated, and each message completed.",
    overview("Architecture"),
    follows=("queue.message.one-stage", "queue.publish.atomic", "queue.crash.harmless", "queue.lock.stale"),
)
SIDECARS = should(
    "queue.crash.sidecars",
    "Recovering from a crash leaves no spare lease, and no quarantined or keyed message without its record.",
    follows=("queue.crash.resumes",),
)
ONCE_AFTER_CRASH = must(
    "queue.dedupe.crash",
    "A keyed send that is cut short at any point, and then repeated, leaves exactly one message.",
    implied(
        overview("Protocol and recovery"), "a key is there so that a send of unknown outcome can be repeated"
    ),
    follows=("queue.dedupe.once",),
)


def repeated(bus: Bus, op: str, verb: Verb, reply: Reply, key: Key | None, instead: Rule | None) -> Clauses:
    """The caller asks again. It may be told that the agent is registered, or that its lease has ended."""
    rule = instead or (ONCE_AFTER_CRASH if key and reply.ok else RESUMES)
    reason = {"agent-add": "duplicate-agent", "complete": "not-a-claim"}.get(op)
    if reply.ok or (reason and reply.refused_with(reason)):
        yield from work_done(bus, verb, reply, rule, f"the repeated {op} done")
        if key:
            yield Reads((), lambda after: [sending.once(rule, after, key)])
    else:
        yield Holds(rule, False, f"the repeated {op} done", reply.__str__)


def drained(bus: Bus, last: Reply, instead: Rule | None) -> Clauses:
    """Every lease has ended. Someone has recovered, claimed and completed until `last` failed or nothing was left."""
    owed = [
        n
        for n, each in bus.messages.items()
        if each.stage != QUARANTINE and not quarantine.objection(bus, each)
    ]

    def completed(after: Bus) -> Clauses:
        stuck = [
            f"message {n}" for n in owed if judging.value_at(after, message_part(n, "stage")) != PROCESSED
        ]
        observed = f"{', '.join(stuck)} not in processed/" if last.ok else str(last)
        yield Holds(instead or RESUMES, last.ok and not stuck, "every message completed", observed)

    yield Reads((), completed)


def sidecars(bus: Bus, sent: Iterable[sending.Send]) -> Clauses:
    """Once the bus has been drained."""
    wrong = [f"{flaw.path}: {flaw.words}" for flaw in invariants.strays(bus, lambda schema, record: None)]
    for ask in (each for each in sent if each.dedupe_key):
        if records.read(bus.files.get(sending.record_path(sending.key_hash(ask.draft)))) is None:
            wrong.append(f"the key {ask.dedupe_key} has no dedupe record")
    yield Holds(SIDECARS, not wrong, "each sidecar with its file", "\n".join(wrong))


# Losing power. The documents promise only that the bus survives a restart of the terminal. To survive this
# too, sync a file before renaming it into place, and sync the directory that it went to before answering.

FILE_SYNCED = should(
    "queue.sync.file",
    "A file is synced before it is published, so a power cut leaves no part of one.",
    overview("Architecture") + ", which promises to survive only a restart of the terminal",
)
DIRECTORY_SYNCED = should(
    "queue.sync.directory",
    "Directories are synced, so a power cut undoes no operation that has answered.",
    overview("Architecture") + ", which promises to survive only a restart of the terminal",
    follows=("queue.sync.file",),
)


def power_cut(bus: Bus, verb: Verb, rule: Rule, answered: tuple[Reply, Bus] | None) -> Clauses:
    """`rule` is one of those two. If the cut came after the answer, `answered` has it, with the bus at that time."""
    yield Reads((), lambda after: [invariants.all_whole(after)._replace(rule=rule)])
    yield from cut_short(bus, verb, rule)
    if answered:
        reply, finished = answered
        yield from work_done(bus, verb, reply, rule, "its work still done")
        # A bad file that comes back is only quarantined again.
        for number, each in finished.messages.items():
            if each.stage != QUARANTINE:
                yield Becomes(
                    rule,
                    message_part(number, "stage"),
                    [each.stage, None],
                    f"message {number} still in {each.stage}/",
                )
