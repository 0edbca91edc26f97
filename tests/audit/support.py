"""Validating in this process, and editing a bus as a person might."""

import json
import shutil
from itertools import product
from pathlib import Path
from weakref import WeakSet

from buscheck.engine import catalog
from buscheck.engine.profile import Inspection
from buscheck.stepping import faults

JOURNAL = "events/runtime.jsonl"


def findings(path):
    validators = [each.validator for each in catalog.profiles().values() if each.validator]
    found = [each for one in validators if one.recognises(path) for each in one.findings(Inspection(path))]
    return [
        each._replace(message=each.message() if callable(each.message) else each.message) for each in found
    ]


def level(finding):
    return (finding.level or finding.rule.level) if finding.rule else "note"


def verdicts(path):
    """Each different rule and level, as `must task.workflow.steady` or `note`."""
    return {f"{level(each)} {each.rule.id}" if each.rule else "note" for each in findings(path)}


def musts(path):
    return [each for each in findings(path) if level(each) == "must"]


def watch_strikes(monkeypatch):
    """A list that gains the new musts on a trial's buses: after each kill or disk error, and as the trial ends.

    A check may have planted a bad file beforehand. That may move, so it is known by its rule and words.
    """
    strike, struck, going_on = faults.Stepped.strike, [], WeakSet()

    def watched(driver, *given, **named):
        def broken():
            buses = [*driver.trial.root.glob(".agent-bus"), *driver.trial.root.glob("*/.agent-bus")]
            return {(each.rule.id, each.message) for bus in buses for each in musts(bus)}

        before = broken()
        run = strike(driver, *given, **named)
        struck.append(broken() - before)
        if driver not in going_on:
            going_on.add(driver)
            driver.trial.cleanup.callback(lambda: struck.append(broken() - before))
        return run

    monkeypatch.setattr(faults.Stepped, "strike", watched)
    return struck


def with_each_field_odd(bus, pattern):
    """The rules that are found as each field of a record, in turn, holds a value of each kind."""
    shutil.rmtree(bus.parent / ".git")
    path = next(bus.glob(pattern))
    whole, found = json.loads(path.read_bytes()), set()
    for key, odd in product(whole, ("\ud800", [1], {"a": []})):
        path.write_text(json.dumps(whole | {key: odd}))
        found |= verdicts(bus)
    return found


# Edits. Each is a function of the bus's directory.


def record(pattern, change=None, **fields):
    def edit(bus):
        path = next(bus.glob(pattern))
        value = json.loads(path.read_bytes())
        value |= {key: each(value) if callable(each) else each for key, each in fields.items()}
        change and change(value)
        path.write_text(json.dumps(value))

    return edit


def events(change):
    """`change` makes a new list of events. They are numbered again, so that no gap gives the edit away."""

    def edit(bus):
        before = [json.loads(line) for line in (bus / JOURNAL).read_text().splitlines()]
        after = [
            each | {"sequence": number, "eventId": f"evt_{number:036}"}
            for number, each in enumerate(change(before), 1)
        ]
        (bus / JOURNAL).write_text("".join(f"{json.dumps(each)}\n" for each in after))

    return edit


def told(kind, data=None, **ids):
    """Append an event. An id of None is that of the last event that has one."""

    def change(before):
        about = {key: each or next(e[key] for e in before[::-1] if key in e) for key, each in ids.items()}
        head = {key: before[-1][key] for key in ("schemaVersion", "timestamp")}
        return [*before, {**head, "type": kind, "data": data or {}, **about}]

    return events(change)


def retold(kind, when=None, **data):
    """Change the data of the last event of a type whose data has `when` in it."""

    def change(before):
        fitting = [e for e in before if e["type"] == kind and (when or {}).items() <= e["data"].items()]
        fitting[-1]["data"] |= data
        return before

    return events(change)


def delete(*patterns):
    def edit(bus):
        for pattern in patterns:
            assert [Path.unlink(path) for path in bus.glob(pattern)], pattern

    return edit


def both(*edits):
    return lambda bus: [edit(bus) for edit in edits]
