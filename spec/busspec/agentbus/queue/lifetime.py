"""A bus's beginning and end: `init`, a restart and `clean`."""

from collections.abc import Sequence
from typing import NamedTuple

from busspec.agentbus.queue import layout, registry, states
from busspec.agentbus.queue.state import FILES, Bus, refusal
from busspec.agentbus.sources import overview, protocol
from busspec.harness import Reply
from busspec.model import IF_ALL_HELD, Becomes, Clauses, Holds, Reads, Stays
from busspec.rules import must, should
from busspec.text import shown

CREATED = must(
    "queue.setup.creates",
    "In a repository with no bus, `init` creates the default registry and each agent's directories.",
    protocol("Dynamic configuration (`.agent-bus/config.json`)"),
)
IDEMPOTENT = must(
    "queue.setup.idempotent",
    "On an existing bus, `init` changes no file.",
    protocol("Dynamic configuration (`.agent-bus/config.json`)"),
)
EXCLUDED = should("queue.setup.excluded", "Git ignores the bus, so that no commit picks up its messages.")
REPAIRED = should(
    "queue.setup.repairs",
    "An empty directory of the bus that has gone missing is created again, and fails no operation.",
)

DEFAULT_DIRECTORIES = [
    each for agent in registry.agent_ids(registry.DEFAULT) for each in layout.agent_directories(agent)
]


class Init(NamedTuple):
    """Run `init` on the bus, which exists already."""


def first_init(reply: Reply) -> Clauses:
    def created(bus: Bus) -> Clauses:
        config = bus.config or {"agents": []}
        agents = [{key: each[key] for key in ("id", "adapter")} for each in config["agents"]]
        is_default = (agents, config.get("workflow")) == (
            registry.DEFAULT["agents"],
            registry.DEFAULT["workflow"],
        )
        missing = [each for each in DEFAULT_DIRECTORIES if each not in bus.directories]
        yield Holds(
            CREATED,
            reply.ok and is_default and not missing,
            "after init in a new repository, the default registry and the directories of its agents",
            lambda: f"{reply}\nthe registry {shown(config, 400)}\nmissing: {', '.join(missing) or 'nothing'}",
        )

    yield Reads((), created)


def init(reply: Reply, *, git_ignores_it: bool) -> Clauses:
    expected = "success, and no file changed"
    yield Stays(IDEMPOTENT, FILES, expected) if reply.ok else Holds(IDEMPOTENT, False, expected)
    yield Holds(EXCLUDED, git_ignores_it, "git ignores .agent-bus/", "it does not")


def without_a_directory(reply: Reply) -> Clauses:
    """Any request that would otherwise succeed. Git, zip and rsync filters all drop empty directories."""
    yield Holds(REPAIRED, reply.ok, "success")


SURVIVES = must(
    "queue.restart.survives",
    "Messages, claims, states and the registry are the same after a restart as before it.",
    overview("Architecture"),
)


class Restart(NamedTuple):
    """Kill the target, start it again, and ask for `status`."""


def restart(bus: Bus, status: Reply) -> Clauses:
    if bus.messages or bus.states:
        yield Stays(SURVIVES, FILES, "every file as it was", may_grow=True)
        if not states.has_damage(bus):
            yield from states.counts(SURVIVES, bus, status)


CLEAN_CONFIRMED = must(
    "queue.clean.confirmed",
    "`clean` refuses with `usage`, and deletes nothing, unless it is given exactly `DELETE_AGENT_BUS`.",
    protocol("Recovery and cleanup"),
)
CLEAN_REMOVES = must(
    "queue.clean.removes",
    "`clean` deletes the whole of a bus whose registry is valid, and nothing outside it.",
    protocol("Recovery and cleanup"),
)
CLEAN_DAMAGED = should(
    "queue.clean.damaged",
    "`clean` deletes a bus even if its registry is damaged.",
    follows=("queue.clean.removes",),
)


class Clean(NamedTuple):
    """Ask for the bus to be deleted, after damaging its registry if `damaged`; then `init` makes a new one."""

    confirm: str
    damaged: bool = False

    @property
    def is_confirmed(self) -> bool:
        return self.confirm == layout.CONFIRMATION


def clean(bus: Bus, ask: Clean, reply: Reply, *, is_there: bool = False, lost: Sequence[str] = ()) -> Clauses:
    """Afterwards the bus's directory `is_there` or not, and `lost` has the files that it should have kept."""
    if not ask.is_confirmed:
        yield from refusal(CLEAN_CONFIRMED, bus, reply, "usage", "bad-value")
        if lost:
            yield Holds(CLEAN_CONFIRMED, False, "nothing deleted", f"{lost[0]} is gone")
        return
    yield Holds(
        CLEAN_REMOVES if bus.config else CLEAN_DAMAGED,
        reply.ok and not is_there,
        "success, and no .agent-bus",
    )
    yield IF_ALL_HELD
    yield Becomes(CLEAN_REMOVES, ("messages",), [{}], "no message left")
    yield Holds(CLEAN_REMOVES, not lost, "every other file kept", lambda: f"{lost[0]} is gone")
