"""What the reference does beyond the rules. The test plays each implementer, beside an agent that only idles."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from buscheck.agentbus.workspace import git, new_repository
from busref.agentbus import Bus, Refused
from busref.agentbus.graph import dispatching, worktrees
from busref.agentbus.graph.graphs import Graphs
from busref.agentbus.session import files, manager
from busref.agentbus.task.tasks import Tasks
from tests.support import command

ID = "task-demo"


class Project:
    def __init__(self, root):
        self.root = new_repository(root.resolve())
        git(root, "config", "user.name", "Test")
        git(root, "config", "user.email", "test@example.invalid")
        self.commit(self.root, shared="base")
        Bus(root).add_agent("impl", "generic-cli", command="sh", args=["-c", "exec cat >/dev/null"])
        self.graphs = Graphs(root)

    def definition(self, spec="Do it.", **needs):
        return {
            "schemaVersion": 1,
            "maxConcurrency": 4,
            "parentTask": {"id": ID, "title": "Demo", "planner": "codex", "reviewer": "codex"},
            "subtasks": [
                {"id": name, "implementer": "impl", "spec": spec, "dependsOn": list(needs[name])}
                for name in needs
            ],
        }

    def create(self, **needs):
        self.graphs.create(self.definition(**needs))

    def tree(self, name):
        return self.root / ".agent-bus/worktrees" / ID / name

    def commit(self, where, **files):
        for name, text in files.items():
            (where / name).write_text(text)
        git(where, "add", *files)
        git(where, "commit", "-m", "Work")
        return git(where, "rev-parse", "HEAD")

    def report(self, name, commit):
        body = f"Parent Task ID: {ID}\nSubtask ID: {name}\nThe tests pass."
        Bus(self.tree(name)).send("impl", "codex", "IMPLEMENTATION_DONE", "Done", body, related_commit=commit)
        return next(each for each in self.graphs.status(ID)["subtasks"] if each["id"] == name)

    def start(self, name):
        return self.graphs.dispatch(ID, name, wait_ms=0)

    def finish(self, name, **files):
        self.start(name)
        assert self.report(name, self.commit(self.tree(name), **files))["state"] == "SUCCEEDED"

    def orders(self, name):
        return [path.read_text() for path in sorted(self.tree(name).glob(".agent-bus/inbox/impl/new/*.md"))]

    def busref(self, *words):
        return command("busref", "task", *words, cwd=self.root)


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "a project")
    yield made
    if (made.root / f".agent-bus/task-graphs/{ID}.json").exists():
        if made.graphs.plan(ID)["state"] != "APPROVED":
            made.graphs.stop(ID, timeout_ms=100)
        made.graphs.cleanup(ID, timeout_ms=100)


def test_a_conflict_can_be_resolved_by_hand_and_stays_resolved_after_rework(project):
    project.create(a="", b="")
    project.finish("a", shared="a")
    project.finish("b", shared="b")
    with pytest.raises(Refused, match="b conflicts with the work before it, in shared"):
        project.graphs.integrate(ID)
    aggregate = project.tree("__integration__")
    git(aggregate, "merge", "-X", "ours", "--no-commit", f"coordinate-agents/{ID}/b")
    project.commit(aggregate, shared="both")
    project.graphs.integrate(ID)
    project.graphs.review(ID, "CHANGES_REQUESTED", feedback="Add more.")
    project.graphs.resume(ID, "a")
    project.finish("a", more="more")
    assert "Add more." in project.orders("a")[1]
    project.graphs.integrate(ID)
    assert [(aggregate / name).read_text() for name in ("shared", "more")] == ["both", "more"]


def test_advice_is_given_only_while_it_applies(project):
    project.create(a="", b="")
    project.finish("a", shared="a")
    project.finish("b", shared="b")
    with pytest.raises(Refused):
        project.graphs.integrate(ID)
    assert "rework it" in project.busref("graph-status", ID).stdout
    project.graphs.resume(ID, "b")
    project.finish("b", shared="a")
    assert "rework it" not in project.busref("graph-status", ID).stdout
    project.graphs.integrate(ID)
    project.graphs.review(ID, "REVIEW_APPROVED")
    assert "graph-cleanup" in project.busref("graph-status", ID).stdout
    assert "graph-cleanup" not in project.busref("graph-cleanup", ID, "--timeout-ms", "100").stdout


def test_dependencies_that_conflict_fail_the_dependent_and_the_agent_is_told_what_to_merge(project):
    project.create(a="", b="", c="ab")
    project.finish("a", shared="a")
    project.finish("b", shared="b")
    with pytest.raises(Refused, match="b conflicts"):
        project.start("c")
    project.graphs.resume(ID, "b")
    assert project.start("b")["session"]["state"] != "exited"
    into = project.orders("b")[1].partition("Merge Commit: ")[2].split()[0]
    git(project.tree("b"), "merge", "-X", "ours", "--no-commit", into)
    project.report("b", project.commit(project.tree("b"), shared="both"))
    project.graphs.resume(ID)
    project.start("c")
    assert (project.tree("c") / "shared").read_text() == "both"


def merges_asked(project, name):
    return re.findall("^Merge Commit: (.*)$", project.orders(name)[-1], re.MULTILINE)


def resolve(project, name, commit):
    git(project.tree(name), "merge", "-X", "ours", "--no-commit", commit)
    assert project.report(name, project.commit(project.tree(name), shared="both"))["state"] == "SUCCEEDED"


def overtake(project):
    """Reopen both subtasks, and have a's rework edit the shared file."""
    project.graphs.integrate(ID)
    project.graphs.review(ID, "CHANGES_REQUESTED", feedback="Again.")
    project.graphs.resume(ID, "a")
    project.graphs.resume(ID, "b")
    project.finish("a", shared="a")


def test_a_dependent_whose_commit_conflicts_with_a_reworked_dependency_is_told_what_to_merge(project):
    project.create(a="", b="a")
    project.finish("a", one="1")
    project.finish("b", shared="b")
    overtake(project)
    project.start("b")
    (commit,) = merges_asked(project, "b")
    resolve(project, "b", commit)
    project.graphs.integrate(ID)
    assert (project.tree("__integration__") / "shared").read_text() == "both"


def test_so_is_one_whose_unreported_commit_conflicts_and_a_merge_that_it_began_outlasts_a_new_round(project):
    project.create(a="", b="a")
    project.finish("a", one="1")
    project.finish("b", two="2")
    project.commit(project.tree("b"), shared="b")
    overtake(project)
    project.start("b")
    (commit,) = merges_asked(project, "b")
    git(project.tree("b"), "merge", "-X", "ours", "--no-commit", commit)
    assert project.report("b", "0" * 40)["state"] == "FAILED"
    project.graphs.resume(ID, "b")
    project.start("b")
    assert git(project.tree("b"), "rev-parse", "MERGE_HEAD") == commit


def test_rework_keeps_the_session_and_may_not_rewrite_verified_commits(project):
    project.create(a="")
    project.finish("a", one="1")
    project.graphs.integrate(ID)
    first = project.graphs.review(ID, "CHANGES_REQUESTED", feedback="Again.")["subtasks"][0]["sessionId"]
    project.graphs.resume(ID, "a")
    assert project.start("a")["session"]["id"] == first
    git(project.tree("a"), "commit", "--amend", "-m", "Rewritten")
    assert "does not descend" in project.report("a", git(project.tree("a"), "rev-parse", "HEAD"))["reason"]


def test_the_gate_opens_for_the_approved_aggregate_of_a_large_graph(project):
    names = "abcdefghijklmnopqrst"
    project.graphs.create(project.definition("x" * 256 * 1024, **dict.fromkeys(names, "")))
    project.finish("a", one="1")
    assert (project.tree("a") / ".agent-bus/specs/a.md").stat().st_size == 256 * 1024
    assert "See .agent-bus/specs/a.md" in project.orders("a")[0]
    path = project.root / f".agent-bus/task-graphs/{ID}.json"
    stored = json.loads(path.read_text())
    for each in stored["subtasks"][1:]:
        each |= {key: stored["subtasks"][0][key] for key in ("state", "status", "implementationCommit")}
        git(project.root, "branch", f"coordinate-agents/{ID}/{each['id']}", each["implementationCommit"])
    path.write_text(json.dumps(stored))
    commit = project.graphs.integrate(ID)["integration"]["aggregateCommit"]
    assert project.graphs.review(ID, "REVIEW_APPROVED")["changed"]
    assert not project.graphs.review(ID, "REVIEW_APPROVED")["changed"]
    assert Tasks(project.root).approve_release(ID, "RELEASE_APPROVED")["release"]["commit"] == commit


def test_a_worktree_that_lost_its_git_file_never_leads_git_to_the_checkout(project):
    project.create(a="")
    project.start("a")
    (project.tree("a") / ".git").unlink()
    assert project.graphs.stop(ID, force=True, timeout_ms=100)["outcomes"][0]["status"] == "FAILED"
    project.graphs.resume(ID)
    with pytest.raises(Refused, match="is not a worktree"):
        project.start("a")
    assert git(project.root, "branch", "--show-current") == "main"


def test_a_branch_that_the_user_has_checked_out_or_left_behind_is_not_moved(project):
    project.create(a="", b="")
    git(project.root, "switch", "-c", f"coordinate-agents/{ID}/b")
    theirs = project.commit(project.root, old="old")
    git(project.root, "switch", "-c", f"coordinate-agents/{ID}/a", "main")
    with pytest.raises(Refused, match=r"git .* failed"):
        project.start("a")
    with pytest.raises(Refused, match="holds other work"):
        project.start("b")
    assert git(project.root, "rev-parse", f"coordinate-agents/{ID}/b") == theirs


def test_the_users_hooks_and_other_worktrees_are_left_alone(project, tmp_path):
    git(project.root, "worktree", "add", str(tmp_path / "unmounted"))
    shutil.rmtree(tmp_path / "unmounted")
    hook = project.root / ".git/hooks/post-checkout"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    project.create(a="")
    project.finish("a", one="1")
    project.graphs.integrate(ID)
    shutil.rmtree(project.tree("__integration__"))
    assert not project.graphs.integrate(ID)["idempotent"]
    project.graphs.cleanup(ID, timeout_ms=100)
    assert [line.split()[0] for line in git(project.root, "worktree", "list").splitlines()[1:]] == [
        str(tmp_path.resolve() / "unmounted")
    ]


def test_only_force_discards_uncommitted_work_and_even_it_keeps_the_evidence(project):
    project.create(a="")
    project.finish("a", one="1")
    git(project.root, "config", "status.showUntrackedFiles", "no")
    (project.tree("a") / "notes").write_text("mine")
    assert "uncommitted work: notes" in project.busref("graph-cleanup", ID, "--timeout-ms", "100").stdout
    assert project.graphs.cleanup(ID, force=True)["outcomes"][0]["status"] == "CLEANED"
    assert not project.tree("a").exists()
    assert (
        "The tests pass." in Path(project.graphs.plan(ID)["subtasks"][0]["evidence"][0]["path"]).read_text()
    )
    assert len(list(project.root.glob(f".agent-bus/evidence/{ID}/a/bus-*/inbox/*/new/*.md"))) == 2


def with_a_library(project, tmp_path):
    """A subtask that has succeeded, with a submodule checked out in its worktree."""
    library = Project(tmp_path / "library")
    git(project.root, "-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "lib")
    git(project.root, "commit", "-m", "Use the library")
    project.create(a="")
    project.finish("a", one="1")
    git(project.tree("a"), "-c", "protocol.file.allow=always", "submodule", "update", "--init")
    for setting in ("user.name Test", "user.email test@example.invalid", "status.showUntrackedFiles no"):
        git(project.tree("a") / "lib", "config", *setting.split())
    return project.tree("a") / "lib"


def cleaned(project, **options):
    return project.graphs.cleanup(ID, timeout_ms=100, **options)["outcomes"][0]


def test_a_worktree_with_a_submodule_stays_whole_while_that_has_uncommitted_work_and_then_goes(
    project, tmp_path
):
    (notes := with_a_library(project, tmp_path) / "notes").write_text("mine")
    assert cleaned(project)["reason"].endswith("has uncommitted work: lib/notes")
    assert project.orders("a")
    notes.unlink()
    assert cleaned(project) == {"subtaskId": "a", "state": "SUCCEEDED", "status": "CLEANED"}
    assert not project.tree("a").exists()
    assert len(git(project.root, "worktree", "list").splitlines()) == 1


@pytest.mark.parametrize("how", ["as it is", "deleted by hand", "cut short", "cloned in place"])
def test_a_commit_that_only_a_submodule_has_can_be_fetched_after_cleanup(project, tmp_path, monkeypatch, how):
    library = with_a_library(project, tmp_path)
    if how == "cloned in place":
        library = Project(project.tree("a") / "vendored").root
    commit = project.commit(library, mended="yes")
    git(project.tree("a"), "add", library.name)
    git(project.tree("a"), "commit", "-m", "Mend the library")
    if how == "deleted by hand":
        bus = worktrees.Worktree(project.graphs.store, ID, "a").bus
        manager.close(bus, files.ids(bus)[0], graceful=False, timeout_ms=100)
        shutil.rmtree(project.tree("a"))
    elif how == "cut short":
        interrupted(monkeypatch, worktrees.Worktree, "_unregister", lambda: cleaned(project))
    (kept,) = cleaned(project)["repositories"]
    git(project.root / "lib", "fetch", kept if how == "cloned in place" else f"{kept}/lib", commit)
    assert git(project.root / "lib", "show", f"{commit}:mended") == "yes"
    assert not list(Path(kept).parent.glob("removing-*"))


def test_a_locked_worktree_is_left_whole(project):
    project.create(a="")
    project.finish("a", one="1")
    git(project.root, "worktree", "lock", str(project.tree("a")))
    assert "is locked" in cleaned(project, force=True)["reason"]
    assert project.orders("a")


def interrupted(monkeypatch, owner, name, action):
    """Run an action whose process dies just after a step."""
    step = getattr(owner, name)

    def dying(*arguments, **options):
        step(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, dying)
        action()


@pytest.mark.parametrize(("owner", "step"), [(worktrees.Worktree, "advance"), (dispatching, "deliver")])
def test_a_dispatch_that_was_cut_short_is_taken_up(project, monkeypatch, owner, step):
    project.create(a="")
    interrupted(monkeypatch, owner, step, lambda: project.start("a"))
    assert project.graphs.run(ID, wait_ms=0)["subtasks"][0]["round"] == 1
    assert len(project.orders("a")) == len(os.listdir(project.tree("a") / ".agent-bus/sessions")) == 1


def test_an_integration_that_was_cut_short_arrives_at_the_same_commit(project, monkeypatch):
    project.create(a="", b="")
    project.finish("a", one="1")
    project.finish("b", two="2")
    interrupted(monkeypatch, worktrees.Worktree, "advance", lambda: project.graphs.integrate(ID))
    reached = git(project.tree("__integration__"), "rev-parse", "HEAD")
    (project.tree("__integration__") / "two").unlink()
    assert project.graphs.integrate(ID)["integration"]["aggregateCommit"] == reached
    assert project.graphs.review(ID, "REVIEW_APPROVED")["state"] == "APPROVED"


def test_the_commands_answer_in_the_envelope(project):
    (project.root / "graph.json").write_text("\ufeff" + json.dumps(project.definition(a="", b="a"), indent=1))
    answers = [
        json.loads(project.busref(*words.split(), "--json").stdout)
        for words in (
            "graph-validate --input graph.json",
            "graph create --input graph.json",
            f"graph plan {ID}",
            f"status --id {ID}",
            f"graph-dispatch {ID} b",
            "graph-create --input shared",
            "graph-status --id task-none",
            "graph-nonsense",
        )
    ]
    assert [(each["command"], each["ok"] or each["error"]["code"]) for each in answers] == [
        ("task.graph-validate", True),
        ("task.graph-create", True),
        ("task.graph-plan", True),
        ("task.graph-status", True),
        ("task.graph-dispatch", "TASK_STATE_CONFLICT"),
        ("task.graph-create", "TASK_GRAPH_INVALID"),
        ("task.graph-status", "TASK_NOT_FOUND"),
        ("parse", "INVALID_AGENT_CONFIG"),
    ]


def test_running_until_done_reports_failures_and_retries_nothing(project):
    Bus(project.root).add_agent("broken", "generic-cli", command="sh", args=["-c", "exit 3"])
    given = project.definition(a="", b="a")
    given["subtasks"][0]["implementer"] = "broken"
    given["parentTask"]["title"] = "Red \x1b[31m"
    project.graphs.create(given)
    done = project.busref("graph-run", ID, "--until-done")
    assert done.returncode == 1
    assert "a  FAILED     the agent exited with 3" in done.stderr
    assert done.stdout.startswith("task-demo  ERROR  Red \\x1b[31m\n")
    assert project.graphs.plan(ID)["subtasks"][0]["round"] == 1
