"""Looks for false blame: runs `buscheck run --strict --budget quick` on a correct target with many seeds.

Flags that this does not know, such as the target, go to `buscheck run`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--first", type=int, default=1)
    arguments, flags = parser.parse_known_args()
    clean, loads = 0, []
    for seed in range(arguments.first, arguments.first + arguments.seeds):
        with tempfile.NamedTemporaryFile() as saved:
            words = [
                "run",
                "--strict",
                "--budget",
                "quick",
                "--seed",
                str(seed),
                "--json",
                saved.name,
                *flags,
            ]
            words += ["--failures", f"buscheck-failures/seed-{seed}"]
            subprocess.run([sys.executable, "-m", "buscheck", *words], stdout=subprocess.DEVNULL)
            report = json.load(saved)
        odd = [
            f"{row['id']} {row['status']}"
            for row in report["rules"]
            if row["status"] in ("failed", "untested")
        ]
        clean += report["verdict"] == "conforms" and not odd
        loads.append(os.getloadavg()[0])
        print(f"seed {seed}: {report['verdict']}", *odd, sep="; ", flush=True)
    print(
        f"{clean} of {arguments.seeds} seeds passed every rule, at a mean load of {statistics.mean(loads):.1f}"
    )
    sys.exit(clean != arguments.seeds)
