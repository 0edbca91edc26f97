"""Every profile has the same files, and only the spec judges."""

import ast
import importlib
from pathlib import Path

import pytest

import buscheck
from buscheck.engine import catalog
from busspec import model
from busspec.rules import Rule

SUITE = Path(buscheck.__file__).parent
FOLDERS = {path.parent.name: path.parent for path in SUITE.glob("*/*/profile.py")}
PARTS = {"driver", "machine", "scenarios", "crashes", "validate", "profile"}
CLAUSES = (model.Holds, model.Becomes, model.Reads, model.Stays)
MAY_NAME_A_RULE = ("skip", "can")

PROFILES = list(catalog.profiles())


def files(profile, *parts):
    folder = FOLDERS[profile]
    return [path for path in folder.rglob("*.py") if Path(path.relative_to(folder).parts[0]).stem in parts]


def uses(source, names):
    """Each name or dotted name in the source that stands for something, but for types and skipped rules."""
    tree = ast.parse(source)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    skips = [call for call in calls if getattr(call.func, "attr", None) in MAY_NAME_A_RULE]
    excused = {node for call in skips for node in ast.walk(call)}

    hints = [getattr(node, field, None) for node in ast.walk(tree) for field in ("annotation", "returns")]
    hints += [call.args[1] for call in calls if getattr(call.func, "id", None) == "isinstance"]
    excused |= {node for hint in filter(None, hints) for node in ast.walk(hint)}

    def meaning(node):
        if isinstance(node, ast.Attribute):
            return getattr(meaning(node.value), node.attr, None)
        return names.get(node.id) if isinstance(node, ast.Name) else None

    return [
        (node.lineno, meaning(node))
        for node in ast.walk(tree)
        if node not in excused and meaning(node) is not None
    ]


def judgements(source, names, *, may_aim=False):
    """The lines that write a clause, or that name a rule where nothing is aimed at rules."""
    return sorted(
        {
            line
            for line, thing in uses(source, names)
            if any(thing is clause for clause in CLAUSES) or (isinstance(thing, Rule) and not may_aim)
        }
    )


def judgements_in(path, **options):
    module = ".".join(path.relative_to(SUITE.parent).with_suffix("").parts).removesuffix(".__init__")
    lines = judgements(path.read_text(), vars(importlib.import_module(module)), **options)
    return [f"{path.relative_to(SUITE)}:{line}" for line in lines]


@pytest.mark.parametrize("profile", PROFILES)
def test_a_profile_has_the_usual_files(profile):
    names = {path.stem for path in FOLDERS[profile].iterdir() if not path.name.startswith("_")}
    assert names <= PARTS
    assert names >= PARTS - {"validate", "crashes"}


@pytest.mark.parametrize("profile", PROFILES)
def test_no_driver_or_machine_names_a_rule_except_to_skip_it(profile):
    assert [line for path in files(profile, "driver", "machine") for line in judgements_in(path)] == []


@pytest.mark.parametrize("profile", PROFILES)
def test_no_clause_is_written_outside_the_spec(profile):
    assert [line for path in files(profile, *PARTS) for line in judgements_in(path, may_aim=True)] == []


def test_these_tests_see_a_driver_that_judges():
    from busspec.agentbus.queue import recovery

    names = {"recovery": recovery, "Holds": model.Holds}
    source = "trial.skip('why', recovery.LIVE)\nblame = recovery.LIVE\ntrial.judge([Holds(rule, True, '')])"
    assert judgements(source, names) == [2, 3]
    assert judgements(source, names, may_aim=True) == [3]
