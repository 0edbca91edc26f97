"""Where the spec declares a rule, and the code that judges it. Both are read from the spec's own source."""

import ast
import inspect
import pkgutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from importlib import import_module
from itertools import pairwise
from typing import NamedTuple

import busspec
from buscheck.explaining.watching import Line
from busspec import harness
from busspec.rules import Rule

WHOLE = 16
"""A function of up to so many lines is shown whole. Of a longer one, only what leads to the clause is."""

Function = ast.FunctionDef
Node = ast.expr | ast.stmt


class Row(NamedTuple):
    number: int | None
    """None stands for lines that are left out."""
    text: str
    is_marked: bool = False


class Excerpt(NamedTuple):
    chapter: "Chapter"
    line: int
    """The first that is marked."""
    rows: list[Row]


class Chapter:
    """One module of the spec."""

    def __init__(self, name: str) -> None:
        self.module = import_module(name)
        self.path = inspect.getfile(self.module)
        self.file = "/".join([*name.split("."), *["__init__"] * hasattr(self.module, "__path__")]) + ".py"
        self.source = inspect.getsource(self.module)

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.source)

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @cached_property
    def mentions(self) -> dict[str, list[ast.expr]]:
        """By rule. Asking whether some rule is this one judges nothing."""
        found = defaultdict[str, list[ast.expr]](list)
        for node in self.parents:
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                rule = self._meaning(node)
                if isinstance(rule, Rule) and not isinstance(self.parents[node], ast.Compare | ast.Attribute):
                    found[rule.id].append(node)
        return dict(found)

    def _meaning(self, node: ast.expr) -> object:
        if isinstance(node, ast.Attribute):
            return getattr(self._meaning(node.value), node.attr, None)
        return vars(self.module).get(node.id) if isinstance(node, ast.Name) else None

    def around(self, node: ast.AST) -> list[ast.stmt]:
        """The statements that a node is in, from the outermost."""
        outer = self.around(self.parents[node]) if node in self.parents else []
        return [*outer, node] if isinstance(node, ast.stmt) else outer

    def unit_of(self, node: ast.AST) -> ast.stmt:
        """The function, method or table that a node is in."""
        around = self.around(node)
        return next((each for each in around if isinstance(each, Function)), around[0])

    def statement_at(self, line: int) -> ast.stmt:
        spanning = (each for each in self.parents if isinstance(each, ast.stmt) and line in _lines(each))
        return max(spanning, key=lambda each: each.lineno)


@cache
def chapters() -> dict[str, Chapter]:
    names = (each.name for each in pkgutil.walk_packages(busspec.__path__, "busspec."))
    return {name: Chapter(name) for name in names}


@cache
def _bindings() -> dict[str, list[tuple[Chapter, str]]]:
    """By rule, each module that has it, with its name there."""
    found = defaultdict(list)
    for chapter in chapters().values():
        for name, value in vars(chapter.module).items():
            if isinstance(value, Rule):
                found[value.id].append((chapter, name))
    return found


def declaration(rule: Rule) -> tuple[Chapter, int]:
    assigned = (
        (chapter, statement.lineno)
        for chapter, name in _bindings()[rule.id]
        for statement in chapter.tree.body
        if name in _assigned(statement) and isinstance(getattr(statement, "value", None), ast.Call)
    )
    return next(assigned)


def excerpts(rule: Rule, yielded: Line | None = None) -> list[Excerpt]:
    """The code that names a rule. Some only picks the rule, and then `yielded` shows the clause that it goes into."""
    home = declaration(rule)[0]
    sites = sorted(_sites(rule), key=lambda site: (site[0] is not home, site[0].file, site[1].lineno))
    if yielded:
        chapter = chapters()[yielded.module]
        clause = chapter.statement_at(yielded.number)
        unit = chapter.unit_of(clause)
        beside = [(each, node) for each, node in sites if each is chapter and each.unit_of(node) is unit]
        is_named = any(clause in chapter.around(node) for _, node in beside)
        sites = [*(beside or sites[:1]), *[(chapter, clause)] * (not is_named), *sites]
    units: dict[tuple[Chapter, ast.stmt], list[Node]] = {}
    for chapter, node in sites:
        units.setdefault((chapter, chapter.unit_of(node)), []).append(node)
    return [_excerpt(chapter, unit, nodes) for (chapter, unit), nodes in units.items()]


def _sites(rule: Rule) -> Iterator[tuple[Chapter, Node]]:
    if rule == harness.answers(rule.profile):  # one pair of clauses serves every profile
        for function in (harness.answered, harness.died):
            chapter, (lines, first) = chapters()[harness.__name__], inspect.getsourcelines(function)
            yield chapter, chapter.statement_at(first + len(lines) - 1)
    names = {name for _, name in _bindings()[rule.id]}
    for chapter in (each for each in chapters().values() if any(name in each.source for name in names)):
        for node in chapter.mentions.get(rule.id, ()):
            table = chapter.parents[node]
            if isinstance(chapter.unit_of(node), Function):
                yield chapter, node
            elif not isinstance(table, ast.Tuple | ast.Set) or _is_a_row(chapter, table):
                yield chapter, node
                yield from _givers_of_its_reason(chapter, table, node)


def _is_a_row(chapter: Chapter, node: ast.AST) -> bool:
    """A plain list of rules, such as those that some check is aimed at, judges none of them."""
    return isinstance(chapter.parents[node], ast.Tuple | ast.List | ast.Dict | ast.Call)


def _givers_of_its_reason(home: Chapter, table: ast.AST, value: ast.expr) -> Iterator[tuple[Chapter, Node]]:
    """Where a table maps reasons for refusing to rules, the code that raises the reason is what decides."""
    rows = zip(table.keys, table.values, strict=True) if isinstance(table, ast.Dict) else ()
    reasons = [key.value for key, each in rows if each is value and isinstance(key, ast.Constant)]
    family = home.file.split("/")[:2]
    for chapter in chapters().values():
        if chapter.file.split("/")[:2] == family and any(str(each) in chapter.source for each in reasons):
            raised = (
                node for each in chapter.parents if isinstance(each, ast.Raise) for node in ast.walk(each)
            )
            yield from ((chapter, n) for n in raised if isinstance(n, ast.Constant) and n.value in reasons)


def _excerpt(chapter: Chapter, unit: ast.stmt, nodes: list[Node]) -> Excerpt:
    source = chapter.source.split("\n")
    marked = {node.lineno for node in nodes}
    docstring = set(_lines(unit.body[0])) if isinstance(unit, Function) and ast.get_docstring(unit) else set()
    kept = set(_lines(unit)) - (docstring if len(docstring) > 3 else set())
    if len(kept) > WHOLE and isinstance(unit, Function):
        kept = {line for node in nodes for line in _leading_to(chapter.around(node), unit)}
    elif len(kept) > 3 and not isinstance(unit, Function):
        kept = {unit.lineno, *marked, max(kept)}
    for one, following in pairwise(sorted(kept)):  # a mark for a gap would take as much room
        kept |= set(range(one, following)) if following - one <= 3 and isinstance(unit, Function) else set()
    rows, previous = [], unit.lineno - 1
    for line in sorted(kept):
        if any(text.strip() for text in source[previous : line - 1]):
            rows.append(Row(None, "..."))
        rows.append(Row(line, source[line - 1][unit.col_offset :], line in marked))
        previous = line
    return Excerpt(chapter, min(marked), rows)


def _leading_to(around: list[ast.stmt], function: Function) -> Iterator[int]:
    """The lines of a statement, of the conditions that it is under, and of the assignments that those read."""
    *outer, statement = around[around.index(function) :]
    read = _read(_head(statement))
    yield from _head_lines(statement)
    for block, inner in pairwise([*outer, statement]):
        yield from _head_lines(block)
        read |= _read(_head(block)) if not isinstance(block, Function) else set()
        if isinstance(block, ast.If) and inner in block.orelse and inner.col_offset > block.col_offset:
            yield block.orelse[0].lineno - 1
        for case in block.cases if isinstance(block, ast.Match) else ():
            yield from [case.pattern.lineno] * (inner in case.body)
    earlier = (each for block in outer for each in ast.iter_child_nodes(block) if isinstance(each, ast.stmt))
    for each in sorted(earlier, key=lambda each: -each.lineno):
        if each.lineno < statement.lineno and _assigned(each) & read:
            read |= _read([each])
            yield from _lines(each)


def _head(statement: ast.stmt) -> list[ast.AST]:
    """A statement without the blocks in it."""
    blocks = ast.stmt | ast.match_case | ast.ExceptHandler
    return [each for each in ast.iter_child_nodes(statement) if not isinstance(each, blocks)]


def _head_lines(statement: ast.stmt) -> range:
    inner = (node for each in _head(statement) for node in ast.walk(each))
    last = max((getattr(node, "end_lineno", 0) for node in inner), default=statement.lineno)
    is_simple = not hasattr(statement, "body") and not isinstance(statement, ast.Match)
    return _lines(statement) if is_simple else range(statement.lineno, max(last, statement.lineno) + 1)


def _lines(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _names(nodes: Iterable[ast.AST], context: type[ast.expr_context]) -> set[str]:
    inner = (node for each in nodes for node in ast.walk(each))
    return {node.id for node in inner if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _read(nodes: Iterable[ast.AST]) -> set[str]:
    return _names(nodes, ast.Load)


def _assigned(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.Assign):
        return _names(statement.targets, ast.Store)
    return _names([statement.target], ast.Store) if isinstance(statement, ast.AnnAssign) else set()
