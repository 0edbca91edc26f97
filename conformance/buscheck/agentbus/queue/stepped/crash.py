"""One request is killed, meets a failing disk or loses power. Then the bus has to be put to use again."""

import time
from collections.abc import Iterable, Iterator

from buscheck.agentbus import leftovers
from buscheck.agentbus.queue.stepped.bench import AGENTS, Bench
from buscheck.agentbus.queue.view import stage_of
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.stepping import faults, power
from buscheck.stepping.actor import Request
from buscheck.stepping.calls import Call
from busspec.agentbus import records
from busspec.agentbus.queue import claiming, durability, locks, sending
from busspec.agentbus.queue.layout import BUS, NEW, PROCESSED, PROCESSING, QUARANTINE
from busspec.harness import Reply
from busspec.rules import Rule

POWER, HURRY = "power-cut", "kill-and-hurry"
MAIL_IS_THERE = {"timeout": 5}


class CrashModel(faults.Stepped):
    name = "queue.crash"

    def start(self) -> None:
        self.bench = Bench(self.trial)
        self.scope = self.bench.scope
        self.locked_at: list[int] = []
        """The steps before which a lock was held, with its owner written down."""
        self._blame: Rule | None = None

    def apply(self, step: Step) -> None:
        if "verb" not in step:
            self.bench.give(step)
            return
        bench = self.bench
        bench.look()
        self._asked, self._before, self._stages = step, bench.view, bench.stages()
        request = bench.request({**step, **MAIL_IS_THERE})
        if request is None or (
            step["verb"] == "wait" and not self._deliverable(str(request.fields["agent"]))
        ):
            raise NotApplicable
        {POWER: self._cut_power, HURRY: self._hurry}.get(step["op"], self._interrupt)(request, step)
        raise Derailed  # the bus has been used up

    def _deliverable(self, agent: str) -> list[int]:
        notes = self.bench.notes
        waiting = (number for number, stage in self.bench.stages().items() if stage == NEW)
        return [each for each in waiting if notes[each].agent == agent and notes[each].given != "unreadable"]

    # The three kinds of trouble.

    def _interrupt(self, request: Request, step: Step) -> None:
        bench, trial, counting = self.bench, self.trial, step["op"] == faults.COUNT
        actor, reply = self.strike(
            request, step["op"], step.get("at", -1), self._watch if counting else lambda _: None
        )
        if counting:
            return
        if leftovers.locks_in(bench.bus):
            actor.kill()  # a process that could not release a lock has to be restarted
        if step["verb"] != "clean":
            bench.judge_instant()
        bench.look()
        self._check(durability.HARMLESS, "all that the bus held before", self._harm())
        if reply:
            undone = self._undone(request, reply) if reply.ok else []
            self._check(durability.HONEST, "an error, or else its work done", undone)
        if reply and not reply.ok:
            explained = not actor.died and (reply.get("detail") or "").strip()
            trial.check(
                durability.EXPLAINED, explained, "an answer with a `detail` for people", reply.__str__
            )
        if bench.view.tree != self._before.tree:
            self._resume(request)

    def _watch(self, upcoming: Call | None) -> None:
        if self._asked["verb"] != "clean":
            self.bench.judge_instant()
            view = self.bench.view
            if upcoming and any(view.record(f"{lock}/{locks.OWNER_FILE}") for lock in view.locks):
                self.locked_at.append(len(self.calls))

    def _hurry(self, request: Request, step: Step) -> None:
        self.strike(request, faults.KILL, step.get("at", -1))
        if leftovers.locks_in(self.bench.bus):
            time.sleep(0.02)
            reply = self._do({"verb": "recover", "stale_after": 0.001})
            self.trial.check(locks.NO_OBSTACLE, reply.ok, "a recovery", reply.__str__)

    def _cut_power(self, request: Request, step: Step) -> None:
        bench, trial = self.bench, self.trial
        # Locks and scratch files are no concern here: a kill leaves those too.
        disk = power.Disk(bench.repository, BUS, leaving_out=(f"{BUS}/locks/", f"{BUS}/tmp/"))
        losses: dict[object, tuple[power.Loss, Call | None]] = {}

        def look(upcoming: Call | None) -> None:
            disk.observe(upcoming)
            for loss in disk.losses():
                files = frozenset((path, data) for path, data in loss.tree.items() if data is not None)
                losses.setdefault((files, upcoming is None, loss.of_bytes), (loss, upcoming))

        _, reply = self.strike(request, faults.COUNT, look=look)
        assert reply
        bench.look()
        timeline, finished = trial.timeline, bench.stages()
        if not self.calls or not reply.ok:
            return
        for loss, upcoming in losses.values():
            trial.tally("power cuts")
            when = f"before `{upcoming}`" if upcoming else "after the answer"
            trial.timeline = [*timeline, ["power", f"is cut {when}; the disk loses {loss.words}"]]
            self._blame = durability.FILE_SYNCED if loss.of_bytes else durability.DIRECTORY_SYNCED
            power.restore(bench.repository, BUS, loss.tree)
            bench.look()
            problems = [*bench.in_part(), *self._harm()]
            if upcoming is None:
                problems += self._undone(request, reply)
                problems += [
                    f"message {number} is back in {now}/"
                    for number, now in bench.stages().items()
                    if now != finished.get(number, now) and finished[number] != QUARANTINE
                ]
            # Where nothing is lost this is a kill, which has rules of its own.
            worth_resuming = loss.matters and self._blame.id not in trial.outcome.failures
            if (
                self._check(self._blame, "nothing in part, and nothing lost", dict.fromkeys(problems))
                and worth_resuming
            ):
                self._resume(request)

    # What the files say.

    def _harm(self) -> Iterator[str]:
        bench, verb = self.bench, self._asked["verb"]
        if verb == "clean":
            return
        stages = bench.stages()
        for number, before in self._stages.items():
            held = verb == "recover" and bench.notes[number].given == "claimed"
            if number not in stages:
                yield f"message {number} is gone"
            elif not durability.may_leave("" if held else verb, before, stages[number]):
                yield f"message {number} went from {before}/ to {stages[number]}/"
            elif stages[number] == QUARANTINE and bench.notes[number].given != "unreadable":
                yield f"message {number} is in quarantine, though it is well formed"
        if self._before.config and not set(AGENTS) <= set(bench.agents()):
            yield f"the registry lists {bench.agents()}"

    def _undone(self, request: Request, reply: Reply) -> Iterator[str]:
        """How the files fall short of a successful answer."""
        bench, fields = self.bench, request.fields
        agent, stages = str(fields.get("agent") or fields.get("to")), bench.stages()
        match self._asked["verb"]:
            case "send" if "dedupe_key" in fields:
                if len(found := bench.with_key(agent, str(fields["dedupe_key"]))) != 1:
                    yield f"{len(found)} messages have the key"
            case "send" if bench.number_sent(request) not in stages:
                yield "the message is not there"
            case "wait" if reply["path"] and stages.get(bench.named_by(reply) or 0) != PROCESSING:
                yield "the message that it named is not claimed"
            case "complete" if stages.get(bench.number_at(str(fields["path"])) or 0) != PROCESSED:
                yield "the message is not in processed/"
            case "state" if bench.view.current_state(agent).record is None:
                yield "the state is not recorded"
            case "agent-add" if agent not in bench.agents():
                yield f"{agent} is not registered"
            case "clean" if bench.view.messages:
                yield "messages are left"

    def _check(self, rule: Rule, expected: str, problems: Iterable[str]) -> bool:
        found = list(problems)
        return self.trial.check(self._blame or rule, not found, expected, "\n".join(found))

    # Putting the bus to use again.

    def _resume(self, request: Request) -> None:
        bench = self.bench
        if bench.in_part():
            return
        leftovers.age_locks(bench.bus)
        self.trial.timeline.append(["later", "the locks have grown stale"])
        if self._repeat(request) and self._asked["verb"] != "clean" and self._drain() and not self._blame:
            self._check(durability.SIDECARS, "each sidecar with its file", self._stray_sidecars())

    def _repeat(self, request: Request) -> bool:
        bench, verb = self.bench, self._asked["verb"]
        if verb == "wait":
            return True  # draining does it again
        again = (bench.request(self._asked) if verb == "send" else None) or request
        reply = self._call(again)
        was_done = verb == "agent-add" and reply.refused_with("duplicate-agent")
        lease_ended = verb == "complete" and reply.refused_with("not-a-claim") and "expired" in self._givens()
        undone = (
            [] if lease_ended else list(self._undone(again, reply)) if reply.ok or was_done else [str(reply)]
        )
        keyed = reply.ok and "dedupe_key" in again.fields
        rule = sending.ONCE_AFTER_CRASH if keyed else durability.RESUMES
        return self._check(rule, f"`{again.words}` done, and once", undone)

    def _givens(self) -> set[str]:
        return {note.given for note in self.bench.notes.values()}

    def _drain(self) -> bool:
        """Recover every claim, and then claim and complete every message."""
        bench = self.bench
        expected = set(bench.stages())
        for claim in bench.view.staged(PROCESSING):
            if lease := bench.view.lease(claim):
                ended = {
                    **lease,
                    "claimed_at": "2020-01-01T00:00:00.000Z",
                    "expires_at": "2020-01-01T00:00:01.000Z",
                }
                (bench.bus / f"{claim}{claiming.LEASE_SUFFIX}").write_bytes(records.pretty(ended))
            for path in (bench.bus / claim).parent.iterdir():
                leftovers.age(path)
        if bench.view.staged(PROCESSING):
            self.trial.timeline.append(["later", "every lease has ended"])
        reply = Reply({"ok": True})
        for pause in (0.002, 1.1):  # a claim's age may be kept in whole seconds
            if reply.ok and any(stage_of(path) == PROCESSING for path in bench.view.files):
                time.sleep(pause)
                reply = self._do({"verb": "recover", "stale_after": 0.001})
            if not bench.view.staged(PROCESSING):
                break
        for agent in AGENTS:
            for _ in self._deliverable(agent):
                reply = self._do({"verb": "wait", "agent": agent, **MAIL_IS_THERE}) if reply.ok else reply
                if reply.ok and reply.get("path"):
                    reply = self._do({"verb": "complete"}, reply["path"])
        stages = bench.stages()
        stuck = [
            f"message {number} is {f'in {stages[number]}/' if number in stages else 'gone'}"
            for number in sorted(expected)
            if stages.get(number) != PROCESSED and bench.notes[number].given != "unreadable"
        ]
        return self._check(durability.RESUMES, "every message completed", stuck if reply.ok else [str(reply)])

    def _stray_sidecars(self) -> Iterator[str]:
        bench, view = self.bench, self.bench.view
        for path in view.files:
            if (
                path.endswith(claiming.LEASE_SUFFIX)
                and path.removesuffix(claiming.LEASE_SUFFIX) not in view.files
            ):
                yield f"{path} has no message"
        for path in view.staged(QUARANTINE):
            if view.record(path + claiming.ERROR_SUFFIX) is None:
                yield f"{path} has no {claiming.ERROR_SUFFIX}"
        for note in bench.notes.values():
            if note.key and not note.given and not bench.has_record(note):
                yield f"the key {note.key} has no dedupe record"

    def _do(self, asked: Step, *claims: str) -> Reply:
        request = self.bench.request(asked, claims)
        assert request
        return self._call(request)

    def _call(self, request: Request) -> Reply:
        reply = self.trial.call(request.op, request.fields, patience=request.patience, may_break=True)
        self.bench.look()
        self.trial.timeline.append(["then", f"{request.words} -> {reply}".replace(f"{self.bench.bus}/", "")])
        return reply
