"""Every place where one of Cosmic Ray's operators applies, and a seeded sample of them."""

import ast
import difflib
import hashlib
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.operators.binary_operator_replacement import BinaryOperators
from cosmic_ray.operators.provider import OperatorProvider

from benchmarks.mutation.reach import Definition, Program

# Code outside every profile's package is run with each that reaches it, and counted under the first.
PROFILES = ("queue", "events", "session", "task", "graph", "drain", "device")

# Two operators, VariableReplacer and VariableInserter, need to be told which variables to work on.
OPERATORS = {
    name: kind() for name in OperatorProvider() if not (kind := OperatorProvider()[name]).arguments()
}
_BINARY_SIGNS = {each.value for each in BinaryOperators}
_FOR_ANY_NODE = [name for name in OPERATORS if not name.startswith(("ReplaceBinary", "ReplaceComparison"))]

Position = tuple[int, int]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


@dataclass(frozen=True)
class Mutant:
    id: str
    """Made from the text of its line and not the number, so that it outlasts edits elsewhere."""
    profiles: tuple[str, ...]
    """The profiles that are run on it. It is counted under the first."""
    file: Path
    where: str
    operator: str
    occurrence: int

    def source(self) -> str:
        return str(mutate_code(self.file.read_text("utf-8"), OPERATORS[self.operator], self.occurrence))

    def is_a_new_program(self) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(source := self.source(), self.file, "exec")
        except SyntaxError:
            return False
        return ast.dump(ast.parse(source)) != ast.dump(ast.parse(self.file.read_bytes()))

    def change(self) -> list[str]:
        before, after = self.file.read_text("utf-8").splitlines(), self.source().splitlines()
        lines = islice(difflib.unified_diff(before, after, n=0), 3, None)
        return [f"{line[0]} {' '.join(line[1:].split())}" for line in lines]


class Population:
    def __init__(self, packages: Path) -> None:
        self.sites: dict[str, list[Mutant]] = defaultdict(list)
        """The mutants of each place in the code. A `+` has eleven, and a `True` has one."""
        self.left_out: Counter[str] = Counter()
        program = Program(packages)
        self._reached = {profile: program.reached_by(profile) for profile in PROFILES}
        for module, path in program.paths.items():
            definitions = [each for each in program.definitions if each.module == module]
            self._add(path, program.trees[module], definitions)

    def ids(self) -> set[str]:
        return {mutant.id for mutants in self.sites.values() for mutant in mutants}

    def sample(self, seed: int, profile: str, size: int) -> list[Mutant]:
        """Places are drawn evenly, then one mutant in each, so that arithmetic does not swamp the rest."""
        places = [site for site, mutants in self.sites.items() if mutants[0].profiles[0] == profile]
        drawn = (
            next(
                filter(Mutant.is_a_new_program, sorted(self.sites[site], key=lambda m: digest(seed, m.id))),
                None,
            )
            for site in sorted(places, key=lambda site: digest(seed, site))
        )
        return list(islice(filter(None, drawn), size))

    def _add(self, path: Path, tree: ast.Module, definitions: list[Definition]) -> None:
        source = path.read_text("utf-8")
        lines = source.split("\n")
        inert = list(_without_behaviour(tree))
        repeats: Counter[str] = Counter()
        for (start, end), changes in sorted(_places(source).items()):
            line = lines[start[0] - 1]
            in_bytes = start[0], len(line[: start[1]].encode())
            around = [
                each for each in definitions if _first_line(each.node) <= start[0] <= _end(each.node)[0]
            ]
            innermost = [each for each in around if each.node is around[-1].node]
            if any((node.lineno, node.col_offset) <= in_bytes < _end(node) for node in inert):
                self.left_out["in annotations and error messages"] += 1
            elif not (profiles := self._profiles(innermost)):
                self.left_out["that no verb reaches"] += 1
            else:
                where = f"{innermost[0].module}:{innermost[0].name}"
                text = digest(
                    where,
                    line.strip(),
                    line[start[1] : end[1] if end[0] == start[0] else None],
                    line[: start[1]].strip(),
                )
                repeats[text] += 1
                site = digest(text, repeats[text])
                for index, (operator, occurrence) in enumerate(changes):
                    mutant = Mutant(
                        digest(site, operator, index), profiles, path, where, operator, occurrence
                    )
                    self.sites[site].append(mutant)

    def _profiles(self, definitions: list[Definition]) -> tuple[str, ...]:
        reaching = [name for name in PROFILES if self._reached[name].intersection(definitions)]
        home = next((name for name in PROFILES if name in definitions[0].module.split(".")[2:3]), None)
        if not (home and reaching):
            return tuple(reaching)
        # The events profile drives these three through their own verbs, and alone judges their journal hooks.
        journaled = ("events",) if home in ("queue", "task", "session") and reaching[0] != "events" else ()
        return (home, *journaled) if home in reaching else (home, reaching[0], *journaled)


def _places(source: str) -> dict[tuple[Position, Position], list[tuple[str, int]]]:
    places = defaultdict(list)
    occurrences: Counter[str] = Counter()
    for node in ast_nodes(get_ast(source)):
        is_operation = node.type == "comparison" or getattr(node, "value", None) in _BINARY_SIGNS
        for name in OPERATORS if is_operation else _FOR_ANY_NODE:
            for span in OPERATORS[name].mutation_positions(node):
                places[span].append((name, occurrences[name]))
                occurrences[name] += 1
    return places


def _without_behaviour(tree: ast.Module) -> Iterator[ast.expr]:
    """Annotations, and the last argument of a raised error, which is its wording."""
    for node in ast.walk(tree):
        found: Iterable[ast.expr | None] = (getattr(node, "annotation", None), getattr(node, "returns", None))
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            found = [each for each in node.exc.args[-1:] if isinstance(each, ast.JoinedStr)]
        yield from filter(None, found)


def _first_line(node: ast.stmt) -> int:
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])


def _end(node: ast.stmt | ast.expr) -> Position:
    return node.end_lineno or 0, node.end_col_offset or 0
