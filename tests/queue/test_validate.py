"""`buscheck validate` on `.agent-bus` directories."""

import json
import os
import shutil
from pathlib import Path

import pytest

from buscheck import schemas
from buscheck.agentbus.queue.validate import VALIDATOR
from buscheck.agentbus.workspace import snapshot
from buscheck.engine.profile import Inspection
from busref.agentbus import Bus
from tests.support import command


@pytest.fixture
def bus(git_repository):
    """A bus with something of every kind in it."""
    used = Bus(git_repository)
    for key in ("a", "b", "c"):
        used.send("codex", "antigravity", "IMPLEMENT", "Hello", "Body", dedupe_key=key)
    (git_repository / ".agent-bus/inbox/antigravity/new/0.md").write_text("no header")
    used.complete(used.wait("antigravity"))
    used.wait("antigravity")
    used.set_state("antigravity", "IDLE")
    return git_repository / ".agent-bus"


def first(bus, pattern):
    return next(bus.glob(pattern))


def rewrite(pattern, old, new):
    return lambda bus: first(bus, pattern).write_bytes(first(bus, pattern).read_bytes().replace(old, new, 1))


def link_state(bus):
    (bus / "state").rename(bus.parent / "elsewhere")
    (bus / "state").symlink_to(bus.parent / "elsewhere")


DAMAGE = {
    "queue.config.read": rewrite("config.json", b'"version": 1', b'"version": 2'),
    "queue.setup.creates": lambda bus: (bus / "config.json").unlink(),
    "queue.message.header": rewrite("inbox/*/new/*.md", b"to: antigravity", b"too: antigravity"),
    "queue.dedupe.once": lambda bus: shutil.copy(
        first(bus, "inbox/*/processed/*.md"), bus / "inbox/antigravity/new"
    ),
    "queue.dedupe.record": rewrite("dedupe/*.json", b"message_name", b"name"),
    "queue.claim.lease": rewrite("inbox/*/processing/*.json", b'"expires_at": "', b'"expires_at": "x'),
    "queue.quarantine.explained": rewrite("quarantine/*/*.json", b"{", b"[" * 100_000),
    "queue.state.appended": rewrite("state/*/*.json", b'"antigravity"', b'"codex"'),
    "queue.recover.lease": lambda bus: first(bus, "inbox/*/processing/*.md").unlink(),
    "queue.link.plain": lambda bus: os.mkfifo(bus / "inbox/codex/new/pipe.md"),
    "queue.link.directory": link_state,
}


@pytest.mark.parametrize("rule", DAMAGE)
def test_each_kind_of_damage_is_found(bus, rule):
    assert list(VALIDATOR.findings(Inspection(bus))) == []
    DAMAGE[rule](bus)
    assert rule in {finding.rule.id for finding in VALIDATOR.findings(Inspection(bus))}


def test_a_byte_order_mark_is_a_finding_that_hides_no_other(bus, tmp_path):
    rewrite("config.json", b"{", b"\xef\xbb\xbf{")(bus)
    rewrite("inbox/*/new/*.md", b"from: codex", b"from: \x1b[2J")(bus)
    before = snapshot(bus.parent)
    done = command("buscheck", "validate", bus.parent, "--json", tmp_path / "found.json")
    saved = json.loads((tmp_path / "found.json").read_text())
    assert done.returncode == 1
    assert schemas.problem("suite/findings", saved) is None
    assert [(Path(each["file"]).suffix, each["line"], each["rule"]) for each in saved["findings"]] == [
        (".json", 1, "queue.config.read"),
        (".md", 1, "queue.message.header"),
    ]
    assert snapshot(bus.parent) == before


def test_a_sound_bus_is_valid_and_findings_are_not_saved_into_it(bus):
    assert command("buscheck", "validate", bus).stdout.startswith("Valid: 0 must, 0 should")
    assert command("buscheck", "validate", bus, "--json", bus / "config.json").returncode == 2
