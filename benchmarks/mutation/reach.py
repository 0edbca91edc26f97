"""The code that a profile's harness verbs can reach, read from the source alone.

Nothing is run, so code that the suite fails to exercise stays in. Where a name is ambiguous, more is kept.
"""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# A verb starts this module as a process, and so never imports it.
STARTED = {"session": ["busref.agentbus.session.host"]}


class Definition(NamedTuple):
    """A top-level statement, or a method. A class stands for its body without its methods."""

    module: str
    name: str
    node: ast.stmt

    def parts(self) -> list[ast.AST]:
        if not isinstance(self.node, ast.ClassDef):
            return [self.node]
        fields = [each for each in self.node.body if not isinstance(each, ast.FunctionDef)]
        return [*self.node.decorator_list, *self.node.bases, *fields]


class Program:
    def __init__(self, packages: Path) -> None:
        self.paths = {
            ".".join(path.relative_to(packages).with_suffix("").parts).removesuffix(".__init__"): path
            for path in sorted(packages.rglob("*.py"))
        }
        self.trees = {module: ast.parse(path.read_bytes()) for module, path in self.paths.items()}
        self._imports = {module: dict(_imports(tree)) for module, tree in self.trees.items()}
        self.definitions = [
            each for module, tree in self.trees.items() for each in _definitions(module, tree)
        ]

    def reached_by(self, profile: str) -> set[Definition]:
        roots = [module for module in self.trees if module.endswith(f".{profile}.verbs")]
        roots += STARTED.get(profile, [])
        reached: set[Definition] = set()
        names: set[str] = set()
        attributes: set[str] = set()

        def is_used(definition: Definition) -> bool:
            owner, _, method = definition.name.partition(".")
            if definition.module in roots:
                return True
            called = not method or method in attributes or method.startswith("__")
            return called and f"{definition.module}.{owner}" in names

        while found := [each for each in self.definitions if each not in reached and is_used(each)]:
            reached.update(found)
            for definition in found:
                for node in (node for part in definition.parts() for node in ast.walk(part)):
                    if isinstance(node, ast.Attribute):
                        attributes.add(node.attr)
                    if isinstance(node, ast.Name | ast.Attribute):
                        names.add(self._resolve(definition.module, node))
        return reached

    def _resolve(self, module: str, node: ast.expr) -> str:
        """The dotted name under which something was defined."""
        if isinstance(node, ast.Name):
            return self._follow(module, node.id)
        if isinstance(node, ast.Attribute):
            return self._follow(self._resolve(module, node.value), node.attr)
        return ""

    def _follow(self, module: str, name: str) -> str:
        source = self._imports.get(module, {}).get(name)
        return self._follow(*source) if source and source != (module, name) else f"{module}.{name}"


def _imports(tree: ast.Module) -> Iterator[tuple[str, tuple[str, str]]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from ((alias.asname or alias.name, (node.module or "", alias.name)) for alias in node.names)


def _definitions(module: str, tree: ast.Module) -> Iterator[Definition]:
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield Definition(module, node.name, node)
        else:
            stored = (each for each in ast.walk(node) if isinstance(each, ast.Name))
            for name in [each.id for each in stored if isinstance(each.ctx, ast.Store)] or ["<module>"]:
                yield Definition(module, name, node)
        for inner in node.body if isinstance(node, ast.ClassDef) else ():
            if isinstance(inner, ast.FunctionDef):
                yield Definition(module, f"{getattr(node, 'name', '')}.{inner.name}", inner)
