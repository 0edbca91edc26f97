"""Validating a definition and planning its graph, with the fewest dependencies and with the most."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time

from busref.agentbus.graph.graphs import Graphs
from busspec.agentbus.graph import definition

SHAPES = {
    "independent": lambda earlier: [],
    "chain": lambda earlier: earlier[-1:],
    "each on all before it": lambda earlier: earlier,
}


def median_ms(action):
    taken = []
    for _ in range(15):
        start = time.perf_counter()
        action()
        taken.append(time.perf_counter() - start)
    return statistics.median(taken) * 1000


def measure(graphs, size, shape, task):
    names = [f"subtask-{number}" for number in range(size)]
    subtasks = [
        {
            "id": name,
            "implementer": "antigravity",
            "spec": "Do it. " * 150,
            "dependsOn": SHAPES[shape](names[:index]),
        }
        for index, name in enumerate(names)
    ]
    parent = {"id": task, "title": "Benchmark", "planner": "codex", "reviewer": "codex"}
    data = json.dumps(
        {"schemaVersion": 1, "maxConcurrency": 32, "parentTask": parent, "subtasks": subtasks}
    ).encode()
    graphs.create(definition.parse(data))
    validate = median_ms(lambda: graphs.validate(definition.parse(data)))
    plan = median_ms(lambda: graphs.plan(task))
    edges = sum(len(each["dependsOn"]) for each in subtasks)
    print(
        f"{size} subtasks, {shape} ({edges:,} edges): validate {validate:.1f} ms + plan {plan:.1f} ms (medians)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subtasks", type=int, default=definition.MAX_SUBTASKS)
    size = parser.parse_args().subtasks
    with tempfile.TemporaryDirectory() as root:
        subprocess.run(["git", "init", "-q", root], check=True)
        for number, shape in enumerate(SHAPES):
            measure(Graphs(root), size, shape, f"task-shape{number}")
