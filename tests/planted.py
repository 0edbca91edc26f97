"""Every planted fault of every profile, in one table."""

import re
import shlex
import sys
from functools import cache
from typing import NamedTuple

from buscheck.engine import catalog
from tests.crash import other_faults, queue_faults
from tests.device import builds, variations
from tests.drain import faults as drain
from tests.events import faults as events
from tests.graph import faults as graph
from tests.queue import bus_faults, mail_faults  # noqa: F401 - they fill the table
from tests.queue import tampering as queue
from tests.session import crash_faults
from tests.session import faults as session
from tests.task import dispatch_faults, review_faults  # noqa: F401 - they fill the table
from tests.task import tampering as task


class Fault(NamedTuple):
    name: str
    """A factory for `--python`, or else `c:` and an edit to the C example, or `ring:` and a drain on a ring."""
    rule: str
    timeout: float | None = None
    """For a fault that shows only once the suite has waited a third of the timeout for something."""

    @property
    def is_sequential(self):
        """Whether it can show without a crash or a race, if its rule can."""
        return not self.name.startswith("tests.crash.")

    def target(self, scratch):
        """The flags that name it. An edit to the C example is built in `scratch`."""
        kind, _, name = self.name.partition(":")
        if kind == "c":
            return {"harness": shlex.quote(str(builds.make("host", scratch, variations.FAULTS[name].edits)))}
        if kind == "ring":
            return {"aotx-drain": shlex.join([sys.executable, "-m", drain.__name__, name])}
        return {"python": self.name}


def _served(module, timeout=None):
    for rule, names in module.FAULTS.items():
        patience = timeout if rule.startswith("session.") else None
        yield from (Fault(f"{module.__name__}:with_{name}", rule, patience) for name in names)


def _all():
    yield from (Fault(name, rule) for name, rule in (queue.FAULTS | task.FAULTS).items())
    for rule in catalog.rules():
        if (name := rule.removeprefix("session.")) != rule and name in session.PLANTS:
            yield Fault(f"{session.__name__}:{re.sub('[.-]', '_', name)}", rule, 9)
    for module in (events, graph, queue_faults, other_faults):
        yield from _served(module, 9)
    yield from _served(crash_faults, 6)
    yield from (Fault(f"c:{name}", fault.rule) for name, fault in variations.FAULTS.items())
    for rule, names in drain.FAULTS.items():
        yield from (Fault(f"{drain.__name__}:{name}", f"drain.{rule}") for name in names)
    for rule, names in drain.RING_FAULTS.items():
        yield from (Fault(f"ring:{name}", f"drain.{rule}") for name in names)
    yield Fault("ring:cursor_stays", "drain.ring.cursor", 5)
    for rule, names in drain.RING_CRASH_FAULTS.items():
        yield from (Fault(f"ring:{name}", rule) for name in names)


@cache
def faults():
    return {fault.name: fault for fault in _all()}
