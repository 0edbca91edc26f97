"""Starting a target as a git hook would. No other process of a target is given git's variables."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from buscheck.engine.trial import NotApplicable, Trial
from buscheck.errors import NoVerdict
from busspec import harness
from busspec.harness import Reply

Caller = Callable[[str, Mapping[str, object]], Reply]

PATIENCE_SECONDS = 60


def obstacle(trial: Trial) -> str | None:
    target = trial.connection.target
    return None if target.owned and target.traceable else "the suite does not start the target's process"


def started_from(trial: Trial, git_directory: Path) -> Caller:
    """Another process of the target, on the trial's directory. `git_directory` is one of the trial's own.

    These are the variables that git gives the commit hooks of a linked worktree. A target may refuse to work with
    them, or die of them, so a request that gets no answer counts as broken.
    """
    if obstacle(trial):
        raise NotApplicable
    variables = (f"GIT_DIR={git_directory}", f"GIT_INDEX_FILE={git_directory}/index", "GIT_PREFIX=")
    try:
        link = trial.another_link(["env", *variables])
    except NoVerdict:
        link = None

    def call(op: str, fields: Mapping[str, object]) -> Reply:
        nonlocal link
        if link:
            with suppress(NoVerdict):
                return link.call(op, fields, trial.connection.timeout + PATIENCE_SECONDS)
            link.kill()
            link = None
        return Reply({"ok": False, "error": harness.BROKEN})

    return call
