"""The reference, correct but slow in one place."""

import time

from busref.agentbus.graph import completing, dispatching
from busref.agentbus.graph.graphs import Graphs
from tests.planting import serve, wrap

WAIT_SECONDS = 0.5


def late(original, *given, **named):
    time.sleep(2 * WAIT_SECONDS)
    return original(*given, **named)


def lingers(original, *given, **named):
    result = original(*given, **named)
    time.sleep(2 * WAIT_SECONDS)
    return result


def stalls_once(refresh, store, graph_id):
    """Between the first watch's look at the graph and its look at the clock."""
    completing.refresh = refresh
    return lingers(refresh, store, graph_id)


SLOW = {
    "slow_start": wrap(dispatching, "deliver", late),
    "slow_replies": wrap(Graphs, "dispatch", lingers),
    "a_stall": wrap(completing, "refresh", stalls_once),
}

__getattr__ = serve({"": SLOW})
