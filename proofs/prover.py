"""Finding the contracts, and asking CrossHair about one."""

import ast
import importlib
import math
import multiprocessing
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple

from crosshair.core_and_libs import AnalysisKind, MessageType, analyze_function, run_checkables
from crosshair.options import AnalysisOptionSet

from proofs.planting import PACKAGES

CONTRACTS = Path(__file__).with_name("contracts")

MAX_PATHS = 500
"""The only limit. There is none on time, so a slow machine reaches the same verdict."""


class Outcome(NamedTuple):
    verdict: Literal["confirmed", "refuted", "not confirmed"]
    paths: int
    detail: str


def contracts() -> list[str]:
    """Each as `group.function`. They are read and not imported, which would settle whose `busspec` is used."""
    return [
        f"{module.stem}.{node.name}"
        for module in sorted(CONTRACTS.glob("*.py"))
        for node in ast.parse(module.read_bytes()).body
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
    ]


def prove(contract: str, faulty: Path | None = None, max_paths: int = MAX_PATHS) -> Outcome:
    """Check a contract. A package in the folder `faulty` takes the place of the real one.

    A process of its own keeps each copy apart. Forking it saves loading CrossHair again.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_prove, contract, faulty, max_paths).result()


def _prove(contract: str, faulty: Path | None, max_paths: int) -> Outcome:
    sys.path[:0] = [str(folder) for folder in (faulty, *(each.parent for each in PACKAGES)) if folder]
    group, name = contract.split(".")
    try:
        function = getattr(importlib.import_module(f"proofs.contracts.{group}"), name)
    except ImportError as error:
        return Outcome("not confirmed", 0, str(error))
    stats: Counter[str] = Counter()
    options = AnalysisOptionSet(
        analysis_kind=[AnalysisKind.PEP316],
        max_iterations=max_paths,
        max_uninteresting_iterations=max_paths,
        per_condition_timeout=math.inf,
        per_path_timeout=math.inf,
        stats=stats,
    )
    messages = run_checkables(analyze_function(function, options))
    states = {message.state for message in messages}
    detail = " ".join(message.message for message in messages) or "It has no `post:` line."
    if states == {MessageType.CONFIRMED}:
        return Outcome("confirmed", stats["num_paths"], "")
    refuted = states & {MessageType.POST_FAIL, MessageType.EXEC_ERR}
    return Outcome("refuted" if refuted else "not confirmed", stats["num_paths"], detail)
