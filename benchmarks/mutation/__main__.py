"""Run `buscheck run` on a seeded sample of mutants of the reference, and check the list of survivors."""

import argparse
import os
import tempfile
import time
from collections import Counter
from itertools import zip_longest
from pathlib import Path

from benchmarks.mutation import results, sandbox
from benchmarks.mutation.bench import Bench
from benchmarks.mutation.population import PROFILES, Population


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutation", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1, help="of the sample (default: %(default)s)")
    add("--size", type=int, default=30, help="mutants for each profile (default: %(default)s)")
    add("--profile", action="append", choices=PROFILES, help="default: all")
    add("--results", type=Path, metavar="FILE", help="keep results here, and skip the mutants that it holds")
    add("--again", nargs="+", default=[], metavar="ID", help="run these even if the file holds them")
    return parser.parse_args()


def measure(arguments: argparse.Namespace, folder: Path) -> int:
    listed = results.read_survivors()
    bench = Bench(folder)
    population = Population(bench.target)
    places = Counter(mutants[0].profiles[0] for mutants in population.sites.values())
    print(f"{places.total()} places: {', '.join(f'{name} {places[name]}' for name in PROFILES)}")
    print(
        f"Left out: {', '.join(f'{count} {why}' for why, count in population.left_out.items())}", flush=True
    )

    samples = [
        population.sample(arguments.seed, name, arguments.size) for name in arguments.profile or PROFILES
    ]
    # Profiles take turns, so that a run which is cut short still has a fair sample.
    sample = [mutant for turn in zip_longest(*samples) for mutant in turn if mutant]
    if unknown := set(arguments.again) - {mutant.id for mutant in sample}:
        raise SystemExit(f"not in this sample: {', '.join(sorted(unknown))}")
    known = results.Results(arguments.results or folder / "results.jsonl")
    for mutant in sample:
        if mutant.id not in known.latest or mutant.id in arguments.again:
            start = time.monotonic()
            result = bench.judge(mutant)
            known.add(mutant, result, time.monotonic() - start)
            print(f"{mutant.id} {result.outcome:12}{mutant.where}", flush=True)

    first, latest = ([rows[mutant.id] for mutant in sample] for rows in (known.first, known.latest))
    if first != latest:
        print("\nFirst pass:\n", *results.table(first, listed), "\nLatest:", sep="\n")
    problems = list(results.disagreements(latest, listed, population.ids()))
    print("", *results.table(latest, listed), "", *problems, sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    chosen = parse()
    if problem := sandbox.problem():
        raise SystemExit(f"no mutant was run: {problem}")
    os.umask(0o022)  # the sandbox's user has to read the copies
    with tempfile.TemporaryDirectory(prefix="mutation-") as scratch:
        raise SystemExit(measure(chosen, Path(scratch)))
