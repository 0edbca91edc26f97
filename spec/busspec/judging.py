"""The three ways to read a verb's clauses: of a finished request, of one that was cut short, and as a forecast."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any, TypeVar

from busspec.model import Becomes, Clause, Clauses, Holds, IfAllHeld, Like, Part, Reads, Span, Stays
from busspec.rules import Rule
from busspec.text import shown

State = TypeVar("State")


def judge(clauses: Iterable[Clause], before: object = None, after: object = None) -> list[Holds]:
    """One verdict for each clause that has a rule."""
    verdicts: list[Holds] = []
    named: list[Part] = []
    blamed: list[Part] = []

    def read(clauses: Iterable[Clause]) -> None:
        for clause in clauses:
            if isinstance(clause, Holds):
                verdicts.append(clause)
            elif isinstance(clause, IfAllHeld):
                if not all(each.held for each in verdicts):
                    return
            elif isinstance(clause, Stays):
                kept = _kept(before, after, clause.part, named, clause.may_grow)
                verdicts.append(Holds(clause.rule, kept, clause.expected))
            elif any(_within(clause.part, each) for each in blamed):
                continue
            elif isinstance(clause, Reads):
                named.append(clause.part)
                read(clause.clauses(value_at(after, clause.part)))
            else:
                held = any(fits(value_at(after, clause.part), each) for each in clause.values)
                named.extend([clause.part] if held or clause.rule else [])
                if clause.rule:
                    blamed.extend([] if held else [clause.part])
                    verdicts.append(Holds(clause.rule, held, clause.expected or partial(_in_words, clause)))

    read(clauses)
    return verdicts


def cut_short(rule: Rule, clauses: Iterable[Clause], before: object) -> Clauses:
    """What is left of the *musts* if a request is killed or fails: each part has its old value or an allowed one."""
    for clause in clauses:
        if isinstance(clause, Becomes) and _binds(clause.rule):
            values = [value_at(before, clause.part), *clause.values]
            yield Becomes(clause.rule and rule, clause.part, values)
        elif isinstance(clause, Reads):
            yield Reads(clause.part, lambda _: ())
        elif isinstance(clause, Stays) and _binds(clause.rule):
            yield clause._replace(rule=rule)


def successors(clauses: Iterable[Clause], before: State) -> Iterator[State]:
    """Every state that the *musts* allow, and none if the reply is impossible.

    It follows `Becomes` alone, so it serves verbs that list the values of all that they change.
    """
    choices: dict[Part, list[Any]] = {}
    for clause in clauses:
        if isinstance(clause, Holds) and _binds(clause.rule) and not clause.held:
            return
        if isinstance(clause, Becomes) and _binds(clause.rule):
            known = choices.get(clause.part, clause.values)
            choices[clause.part] = [each for each in known if any(fits(each, v) for v in clause.values)]
    for values in product(*choices.values()):
        state = before
        for part, value in zip(choices, values, strict=True):
            state = with_value(state, part, value)
        yield state


def fits(seen: object, allowed: object) -> bool:
    """Whether a value is an allowed one. Two spans fit if they could be the same instant."""
    if isinstance(allowed, Like):
        return bool(allowed.test(seen))
    if isinstance(allowed, Span):
        span = Span(seen, seen) if isinstance(seen, int) else seen
        return isinstance(span, Span) and span.first <= allowed.last and allowed.first <= span.last
    if isinstance(allowed, tuple) and isinstance(seen, tuple):
        return len(seen) == len(allowed) and all(map(fits, seen, allowed))
    if isinstance(allowed, Mapping) and isinstance(seen, Mapping):
        return all(fits(seen.get(key), allowed.get(key)) for key in {*seen, *allowed})
    return seen == allowed


def value_at(state: object, part: Part) -> Any:
    for key in part:
        state = _branches(state).get(key)
    return state


def with_value(state: Any, part: Part, value: object) -> Any:
    """The state with one part changed. None takes an entry out of a mapping."""
    if not part:
        return value
    inner = with_value(value_at(state, part[:1]), part[1:], value)
    if not isinstance(state, Mapping):
        return state._replace(**{str(part[0]): inner})
    changed = {**state, part[0]: inner}
    return changed if inner is not None else {key: each for key, each in state.items() if key != part[0]}


def _branches(value: Any) -> Mapping[Any, Any]:
    return value if isinstance(value, Mapping) else value._asdict() if hasattr(value, "_asdict") else {}


def _within(part: Part, whole: Part) -> bool:
    return part[: len(whole)] == whole


def _binds(rule: Rule | None) -> bool:
    return rule is None or rule.level == "must"


def _kept(before: object, after: object, part: Part, named: list[Part], may_grow: bool) -> bool:
    def same(old: object, new: object, inner: Part) -> bool:
        gained = may_grow and old is None and len(inner) <= len(part) + 1
        if old == new or gained or any(_within(inner, each) for each in named):
            return True
        if not (_branches(old) or _branches(new)) or (new is None and not isinstance(old, Mapping)):
            return False
        olds, news = _branches(old), _branches(new)
        keys: set[Hashable] = {*olds, *news}
        return all(same(olds.get(key), news.get(key), (*inner, key)) for key in keys)

    return same(value_at(before, part), value_at(after, part), part)


def _in_words(clause: Becomes) -> str:
    values = (each.words if isinstance(each, Like) else shown(each) for each in clause.values)
    return f"{' '.join(map(str, clause.part))}: {' or '.join(values)}"
