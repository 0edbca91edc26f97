"""Faults that show only at an edge, each with the check that goes there."""

import shlex
import shutil
import signal
import sys

import pytest

from buscheck.aotx.drain.driver.steps import Terminate
from buscheck.aotx.drain.scenarios import TRANSPORT, RingDriver
from buscheck.engine.plan import Plan
from buscheck.engine.trial import Trial
from buscheck.engine.typed_steps import script
from busref.agentbus import git
from busref.agentbus.graph import completing, worktrees
from busref.agentbus.graph.choices import completion
from busref.agentbus.queue import recovery, sending
from busref.aotx.drain import cli, files
from busspec.agentbus.queue import layout
from busspec.agentbus.queue.sending import key_hash, record_path
from busspec.aotx.drain import references
from tests.crash.support import outcome_of
from tests.planting import put, serve, together, wrap


def any_message_long_after(find, self, seq, day, to_rank):
    entry = self._slots.get(seq % references.WINDOW)
    is_far = entry and entry[0] - seq >= 2 * references.WINDOW
    return entry[2] if is_far else find(self, seq, day, to_rank)


def lines_kept_until_closing():
    held = {}

    def append(write, file, data):
        held.setdefault(file, []).append((write, data))

    def close(original, file):
        for write, data in held.pop(file, ()):
            write(file, data)
        original(file)

    wrap(files.AppendedFile, "append", append)()
    wrap(files.AppendedFile, "close", close)()


def forced_unless_untracked(remove, worktree, force):
    untracked = worktree.exists() and git.run(worktree.path, "ls-files", "--others", "--exclude-standard")
    remove(worktree, not untracked)


def bus_deleted(remove, worktree, force):
    if worktree.exists():
        worktree.require_clean()
        shutil.rmtree(worktree.bus.directory, ignore_errors=True)
    remove(worktree, force)


def without_paths(succeed, *given):
    graph = succeed(*given)
    for entry in (each for subtask in graph["subtasks"] for each in subtask.get("evidence") or ()):
        entry.pop("path", None)
    return graph


def searching_backwards(earlier, store, recipient, hashed, recorded):
    folders = [layout.folder(recipient, stage) for stage in reversed(layout.STAGES)]
    paths = (f"{each}/{name}" for each in folders for name in store.names(each) if layout.is_message(name))
    return sending._with_id(store, hashed, paths)


def surprised_by_a_completion(read_claim, store, path):
    try:
        return read_claim(store, path)
    except FileNotFoundError:
        raise RuntimeError(f"{path} has gone") from None


def looking_before_locking(send, store, draft):
    if draft.dedupe_key and not store.exists(record_path(key_hash(draft))):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sending, "_earlier", lambda *_: None)
            return send(store, draft)
    return send(store, draft)


FAULTS = {
    ("drain.model.window", "drain.ref.unresolved"): {
        "a_far_reference_misread": wrap(references.ReferenceMap, "_find", any_message_long_after)
    },
    ("graph.model.git", "graph.cleanup.work"): {
        "tracked_edits_destroyed": wrap(worktrees.Worktree, "remove", forced_unless_untracked)
    },
    ("graph.model.stopping", "graph.cleanup.completion"): {
        "no_evidence_and_no_path": together(
            put(completing, "_keep", lambda *given: given[-1].path),
            wrap(completion, "succeed", without_paths),
            wrap(worktrees.Worktree, "remove", bus_deleted),
        )
    },
    ("queue.race.looks", "queue.dedupe.race"): {
        "a_search_against_the_flow": wrap(sending, "_earlier", searching_backwards)
    },
    ("queue.race.looks", "queue.race.undisturbed"): {
        "a_listing_trusted": wrap(recovery, "read_claim", surprised_by_a_completion)
    },
    ("queue.model.overtaken", "queue.dedupe.once"): {
        "a_look_before_the_lock": wrap(sending, "send", looking_before_locking)
    },
}
__getattr__ = serve(FAULTS)


@pytest.mark.parametrize(("check", "rule", "name"), [(*key, name) for key in FAULTS for name in FAULTS[key]])
def test_the_check_blames_the_fault(check, rule, name, request):
    if ".race." in check:
        request.getfixturevalue("controller")
    target = {"python": f"tests.test_edges:with_{name}"}
    assert rule in outcome_of(check, target, rules=[rule], fail_fast=True).failures


@pytest.mark.skipif(sys.platform != "linux", reason="a ring needs memfd")
@pytest.mark.parametrize("sigterm", ["handled", "fatal"])
def test_a_drain_that_buffers_has_to_write_at_sigterm(sigterm):
    target = {"aotx-drain": shlex.join([sys.executable, "-m", "tests.test_edges", sigterm])}
    (steps,) = (each for each in TRANSPORT if isinstance(each[-1], Terminate))
    with Plan(target).connect() as connection:
        failures = Trial(connection, RingDriver).play(script(*steps)).outcome.failures
    assert ("drain.segment.stored" in failures) == (sigterm == "fatal")


if __name__ == "__main__":
    lines_kept_until_closing()
    if sys.argv[1] == "fatal":
        put(signal, "signal", lambda *_: None)()
    sys.exit(cli.main(["drain", *sys.argv[2:]]))
