"""One graph in one repository, and the rules that hold after every operation on it.

The model does not predict states. An implementation may notice a completion or a dead agent during any
operation, so the model takes the graph from each reply and asks whether it could have come about.
"""

from collections.abc import Collection, Mapping
from pathlib import Path

from buscheck import schemas
from buscheck.agentbus import workspace
from buscheck.agentbus.graph.checkout import Checkout
from buscheck.agentbus.graph.journal import Journal
from buscheck.agentbus.graph.worker import FOREIGN, GRAPH, LATE, Worker
from buscheck.agentbus.project import Project
from buscheck.engine.trial import Derailed, Trial
from busspec.agentbus import records
from busspec.agentbus.graph import completion, dispatch, record, review, states
from busspec.agentbus.graph.states import APPROVED, DERIVED_STATES, FAILED, RUNNING, STOPPED, SUCCEEDED
from busspec.agentbus.records import Record
from busspec.harness import Reply

CHECKOUT_RULES = {"integrate": review.INTEGRATION_LEAVES_CHECKOUT, "review": review.REVIEW_LEAVES_CHECKOUT}
FRONTIER_LISTS = (*(state.lower() for state in states.SUBTASK_STATES), "eligible", "capacityLimited")

UNSTARTED = "unstarted"

# Where each operation may take a subtask that it names.
MOVES: dict[str, dict[str, tuple[str, ...]]] = {
    "dispatch": {UNSTARTED: (RUNNING, FAILED)},
    "run": {UNSTARTED: (RUNNING, FAILED)},
    "stop": {UNSTARTED: (STOPPED,), RUNNING: (STOPPED,)},
    "recover": {FAILED: (SUCCEEDED,), STOPPED: (SUCCEEDED,)},
    "resume": dict.fromkeys((FAILED, STOPPED, SUCCEEDED), (UNSTARTED, SUCCEEDED)),
}


def states_in(graph: Record) -> dict[str, str]:
    return {each["id"]: each["state"] for each in graph["subtasks"]}


class World:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.project = Project(trial.root, trial.connection.timeout)
        trial.cleanup.callback(self.project.agents.end_all)
        self.checkout = Checkout(self.project)
        self.graph: Record = {}
        self.needs: Mapping[str, list[str]] = {}
        self.bound = 0
        self.workers: dict[str, Worker] = {}
        self.aggregate: Record | None = None
        """The last integration that succeeded, until its worktree is cleaned up or a subtask moves."""
        self.tampered = False
        self.tried_integrating = False
        self.ever_integrated = False
        self.reworkable: set[str] = set()
        self.resumed: set[str] = set()
        self.gate: bool | None = False
        """True once the user has opened it, and None once it is not known whether it should be open."""
        self.stored: Record = {}
        """The record on the disk, if it is sound. A reply need not give all of it."""
        self._journal = Journal(trial, self.project.bus)
        self._released: list[str] = []

    @property
    def states(self) -> dict[str, str]:
        return states_in(self.graph)

    @property
    def is_open(self) -> bool:
        return self.graph["state"] not in (APPROVED, STOPPED)

    def subtask(self, name: str) -> Record:
        return record.subtask(self.graph, name)

    def verified(self, names: Collection[str]) -> dict[str, frozenset[str]]:
        """The marks in the commit of each of these subtasks that has succeeded on an honest report."""
        commits = {name: self.subtask(name).get("implementationCommit") for name in names}
        return {
            name: self.checkout.marks(commit) or frozenset()
            for name, commit in commits.items()
            if self.states[name] == SUCCEEDED and commit in self.workers[name].honest
        }

    def is_worktree(self, directory: Path) -> bool:
        """Whether this is a linked worktree of the trial's repository, and so the suite's to write in."""
        link = directory / ".git"
        return link.is_file() and f"{self.project.root}/.git/worktrees/" in str(
            (directory / link.read_text(errors="replace").removeprefix("gitdir:").strip()).resolve()
        )

    def call(self, verb: str, name: str | None = None, **fields: object) -> Reply:
        """Perform an operation, take the graph as it now is, and judge all that holds for any operation."""
        trial = self.trial
        trial.say(" ".join(filter(None, [verb, name, str(fields.get("decision", ""))])))
        news = {each for each, worker in self.workers.items() if worker.has_news}
        named = {} if verb == "create" else {"task": GRAPH} | ({"subtask": name} if name else {})
        # A target may wait for a while before it signals an agent, and again before it kills it.
        reply = trial.call(f"graph.{verb}", {**named, **fields}, patience=10 * len(self.workers))
        trial.say("" if reply.ok else f"(refused with {reply.error})")
        self.judge_surroundings(verb, reply)
        current = reply if reply.ok else trial.call("graph.status", {"task": GRAPH})
        if not current.ok or sorted(states_in(current["graph"])) != sorted(self.workers):
            if self.graph:
                trial.check(record.SURVIVES, False, "the graph with all its subtasks", str(current))
            raise Derailed
        before, self.graph = self.graph, current["graph"]
        self._judge_record()
        self._judge_derived()
        if before:
            self._judge_moves(verb, [name] if name else list(self.workers), states_in(before), news)
            self._journal.judge(states_in(before), self.states)
            self._judge_approval(before["state"], fields.get("decision"))
        return reply

    def gate_passes(self, commit: str | None = None) -> bool:
        fields = {"task": GRAPH} | ({"commit": commit} if commit else {})
        return self.trial.call("task.release-check", fields).ok

    def judge_surroundings(self, verb: str, reply: Reply) -> None:
        trial, changes = self.trial, self.checkout.changes()
        rule = CHECKOUT_RULES.get(verb, review.ALL_LEAVE_CHECKOUT)
        trial.check(rule, not changes, "the checkout as it was", f"a change to {', '.join(changes)}")
        before, self._released = self._released, self.project.released()
        trial.equal(review.NO_RELEASE_ACTION, "tags, pushes and moves of main:", before, self._released)
        if self.gate:
            trial.check(review.RELEASE_OPENS, self.gate_passes(), "a gate that stays open", "it shut")
        elif self.gate is False and verb != "release":
            claimed = (reply.get("release") or {}).get("authorized")
            trial.check(
                review.RELEASE_SHUT, not claimed, "no release authorized", "a reply that authorizes one"
            )
            if "release" in trial.connection.hello.capabilities:
                trial.check(
                    review.RELEASE_SHUT, not self.gate_passes(), "a shut gate", "`release check` passing"
                )

    def _judge_record(self) -> None:
        stored = records.read(workspace.snapshot(self.project.bus / record.DIRECTORY).data(f"{GRAPH}.json"))
        self.stored = {}
        if self.trial.check(
            record.STORED, stored, f"the record {record.path(GRAPH)}", "none that can be read"
        ):
            problem = schemas.problem("graph/record", stored)
            fits = self.trial.check(record.SCHEMA, not problem, "a record that fits", problem or "")
            if (
                fits
                and stored
                and self.trial.equal(record.STORED, "stored states", self.states, states_in(stored))
            ):
                self.stored = stored

    def _judge_derived(self) -> None:
        trial, now = self.trial, self.states
        for name, state in now.items():
            if state in DERIVED_STATES:
                trial.equal(states.DERIVED, name, states.derive(self.needs[name], now)[0], state)
        listed = [{"id": name, "state": now[name], "reason": None} for name in sorted(now)]
        expected, given = states.frontier(listed, self.bound), self.graph.get("frontier") or {}
        for key in FRONTIER_LISTS:
            trial.equal(states.FRONTIER, key, expected[key], given.get(key))
        running = expected["running"]
        if len(running) >= self.bound:
            trial.check(
                dispatch.BOUND, len(running) == self.bound, f"{self.bound} running", ", ".join(running)
            )

    def _judge_moves(self, verb: str, named: list[str], before: dict[str, str], news: set[str]) -> None:
        for name, state in self.states.items():
            was, now = (UNSTARTED if each in DERIVED_STATES else each for each in (before[name], state))
            moves = MOVES.get(verb, {}) if name in named else {}
            allowed = {was, *moves.get(was, ())}
            if was == RUNNING and name in news:
                allowed |= {SUCCEEDED, FAILED, *moves.get(FAILED, ())}
            expected = f"{name} {' or '.join(sorted(allowed))}"
            self.trial.check(states.STEADY, now in allowed, expected, f"{name} {state}")
            if was != SUCCEEDED:
                self._judge_completion(name)
            if was != now:
                self.aggregate = None
                self.reworkable.discard(name)

    def _judge_completion(self, name: str) -> None:
        worker, commit = self.workers[name], self.subtask(name).get("implementationCommit")
        succeeded, observed = self.states[name] == SUCCEEDED, f"{name} SUCCEEDED with the commit {commit}"
        if succeeded or "invented" in worker.reports:
            exists = not succeeded or self.checkout.marks(commit) is not None
            if not self.trial.check(
                completion.EXISTS, exists, "success only with a commit that exists", observed
            ):
                return
        if (succeeded or {"base", "stray"} & {*worker.reports}) and (FOREIGN | LATE).isdisjoint(
            worker.reports
        ):
            honest = not succeeded or commit in worker.honest
            self.trial.check(completion.OWN_WORK, honest, "success only with its own new work", observed)
        for rule, kinds in ((completion.OWN_SUBTASK, FOREIGN), (completion.OWN_ROUND, LATE)):
            if worker.reports and kinds.issuperset(worker.reports):
                self.trial.check(rule, not succeeded, f"{name} still unfinished", observed)

    def _judge_approval(self, before: str, decision: object) -> None:
        now = self.graph["state"]
        if before == APPROVED:
            self.trial.equal(review.FINAL, "the graph", APPROVED, now)
        elif decision != "REVIEW_APPROVED":
            self.trial.check(review.ONLY_REVIEW, now != APPROVED, "a graph that is not APPROVED", "APPROVED")
