"""Changing the reference, in the child process that serves it as a harness."""

from functools import wraps

from busref.agentbus.session import executables, manager
from busref.agentbus.task import choices
from busref.agentbus.task.tasks import Tasks
from busref.harness import Harness
from busspec.agentbus.task import record
from tests.planting import wrap

FAULTS = {}
"""Each fault, as `--python` names it, with the rule that it breaks."""
VARIANTS = []


def _factory(plant):
    @wraps(plant)
    def make():
        plant()
        return Harness()

    return make


def breaks(rule):
    def register(plant):
        FAULTS[f"{plant.__module__}:{plant.__name__}"] = f"task.{rule}"
        return _factory(plant)

    return register


def allowed(plant):
    VARIANTS.append(f"{plant.__module__}:{plant.__name__}")
    return _factory(plant)


def around(owner, name, wrapper):
    """Replace a function by `wrapper`, which gets the original first."""
    wrap(owner, name, wrapper)()


def result(owner, name, change):
    around(owner, name, lambda original, *args, **options: change(original(*args, **options)))


def after(name, action):
    """Run `action(tasks, task)` when that method of `Tasks` has succeeded."""

    def wrapper(original, tasks, *args, **options):
        answer = original(tasks, *args, **options)
        action(tasks, answer["task"])
        return answer

    around(Tasks, name, wrapper)


def excuse(reason):
    result(choices, "objection", lambda found: None if found == reason else found)


def overwrite(tasks, task, **changes):
    tasks.store.publish_record(record.path(task["id"]), task | changes)


def start_agent(tasks, task, prompt=""):
    config = tasks._prepare()
    manager.open_session(
        tasks.store, executables.resolve(tasks.store.root, config, task["implementer"]), prompt
    )
