"""A planted fault for each contract. A contract that does not notice its fault proves nothing."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple


class Fault(NamedTuple):
    file: str
    right: str
    wrong: str


class CannotPlant(Exception):
    """The spec no longer has the text that a fault replaces."""


@contextmanager
def planted(fault: Fault, spec: Path) -> Iterator[Path]:
    """A temporary copy of the spec with this fault in it."""
    with TemporaryDirectory(prefix="busspec-proofs-") as folder:
        copy = Path(folder, "busspec")
        shutil.copytree(spec / "busspec", copy, ignore=shutil.ignore_patterns("__pycache__"))
        file = copy / fault.file
        source = file.read_text(encoding="utf-8") if file.is_file() else ""
        if (count := source.count(fault.right)) != 1:
            raise CannotPlant(f"{fault.file} has {fault.right!r} {count} times, not once")
        file.write_text(source.replace(fault.right, fault.wrong), encoding="utf-8")
        yield Path(folder)


_APPEND = "aotx/device/append.py"
_EXECUTABLES = "agentbus/session/executables.py"
_JOURNAL = "agentbus/events/journal.py"
_KINDS = "aotx/drain/kinds.py"
_LIFECYCLE = "agentbus/session/lifecycle.py"
_MESSAGES = "aotx/messages.py"
_NUMBERING = "aotx/drain/numbering.py"
_RECOVERY = "agentbus/queue/recovery.py"
_REFERENCES = "aotx/drain/references.py"
_RELEASE = "agentbus/task/release.py"
_WORKFLOW = "agentbus/task/workflow.py"

FAULTS = {
    "executables.command_from_the_first_source": Fault(
        _EXECUTABLES, '("project", project), ("user", user)', '("user", user), ("project", project)'
    ),
    "executables.arguments_from_the_first_source": Fault(_EXECUTABLES, "user | project", "project | user"),
    "leases.stale_from_the_end_of_the_lease": Fault(_RECOVERY, ">= claim.expires_at", "> claim.expires_at"),
    "leases.unleased_is_stale_by_age": Fault(_RECOVERY, ">= stale_after_ms", "> stale_after_ms"),
    "leases.stale_stays_stale": Fault(_RECOVERY, "now - claim.since", "(now - claim.since) % 2**32"),
    "references.never_the_wrong_message": Fault(_REFERENCES, "held_seq == record_seq and ", ""),
    "references.remembered_within_the_window": Fault(_REFERENCES, "WINDOW = 65_536", "WINDOW = 65_535"),
    "references.kinds_that_refer": Fault(_REFERENCES, "Kind.FINDING, Kind.HANDOFF", "Kind.FINDING"),
    "references.same_day_only": Fault(_REFERENCES, "written_on == day", "written_on[5:] == day[5:]"),
    "references.unresolved_is_a_gap": Fault(
        _REFERENCES, "missing.append(message.corrects_seq)", "missing = [message.corrects_seq]"
    ),
    "release.only_the_exact_word": Fault(
        _RELEASE, "confirmation != CONFIRMATION", "not confirmation.startswith(CONFIRMATION)"
    ),
    "release.only_a_reviewed_task": Fault(_RELEASE, 'commit != task["implementationCommit"]', "not commit"),
    "release.only_a_reviewed_graph": Fault(_RELEASE, '!= "APPROVED" or', '!= "APPROVED" and'),
    "release.approval_opens_one_gate": Fault(_RELEASE, '"commit": work.commit,', ""),
    "sequences.drain_numbers_rise": Fault(_NUMBERING, "wanted > highest", "wanted >= highest"),
    "sequences.drain_numbers_each_writer_apart": Fault(
        _NUMBERING, "highest = self._highest[name]", 'highest = self._highest["console"]'
    ),
    "sequences.device_numbers_rise": Fault(_APPEND, "device.last_seq + 1", "(device.last_seq + 1) % 2**32"),
    "sequences.event_numbers_rise": Fault(_JOURNAL, '["sequence"]) + 1', '["sequence"]) % 2**31 + 1'),
    "sessions.running_process_is_live": Fault(_LIFECYCLE, "IDLE if quiet_ms", "EXITED if quiet_ms"),
    "sessions.exit_decides_the_state": Fault(_LIFECYCLE, "exit_code == 0", "exit_code in (0, 130)"),
    "sessions.signal_fails_unless_closing": Fault(_LIFECYCLE, "exit_code == 0", "not exit_code"),
    "sessions.reused_only_if_live_and_in_scope": Fault(_LIFECYCLE, '"] in LIVE', '"] != EXITED'),
    "sessions.closing_ends_in_a_kill": Fault(_LIFECYCLE, "max(timeout_ms, 100)", "timeout_ms"),
    "split.cost_loses_nothing": Fault(_KINDS, "produced = text.partition", "produced = text.rpartition"),
    "split.handoff_has_a_status": Fault(_KINDS, '"ready", "blocked")', '"ready")'),
    "tasks.table_is_closed": Fault(_WORKFLOW, '"fail": "ERROR"', '"fail": "FAILED"'),
    "tasks.approval_is_final": Fault(_WORKFLOW, "{},", "_ENDS,"),
    "tasks.no_step_is_skipped": Fault(_WORKFLOW, '"complete": "REVIEWING"', '"complete": "APPROVED"'),
    "tasks.never_dispatched_twice": Fault(_WORKFLOW, '"REVIEWING", **_ENDS', '"REVIEWING", **_STARTS'),
    "tasks.no_dead_end": Fault(_WORKFLOW, '"complete": "REVIEWING"', '"complete": "SPEC_READY"'),
    "tasks.resuming_starts_a_round": Fault(_WORKFLOW, 'task["round"] + 1', 'task["round"]'),
    "writers.device_admits_system_and_slots": Fault(_APPEND, "writer < FIRST_AGENT", "writer <= FIRST_AGENT"),
    "writers.drain_names_whom_a_device_admits": Fault(_MESSAGES, "range(MAX_SLOTS)", "range(-1, MAX_SLOTS)"),
    "writers.names_are_distinct": Fault(_MESSAGES, "agent-{slot}", "agent-{slot % 255}"),
}

HIDDEN = {
    "sequences.event_numbers_rise": Fault(
        _JOURNAL, '["sequence"]) + 1', '["sequence"]) + (hex(last["sequence"]) != "0xdeadbeefcafe")'
    ),
}
"""Faults that CrossHair cannot find, since it tries `hex` one value at a time. They must not pass for proved."""
