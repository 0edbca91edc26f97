"""An adapter for an agent that is no command but a desktop program, listening on a Unix socket.

The adapter starts this file as a bridge, which turns each order on the bus into one exchange of JSON lines:

    to the program:    {"directory": "/project", "prompt": "..."}
    from the program:  {"commit": "HASH", "summary": "..."}

The program knows nothing of the bus. Register it with its socket's path as the one argument:

    busref agent-add --agent desk --adapter socket-bridge --args '["/run/user/1000/desk.sock"]'
"""

import json
import os
import socket
import sys
from pathlib import Path

from busref.agentbus import Bus
from busref.agentbus.adapters import Activation, Adapter, Policy
from busspec.agentbus.queue import message


class SocketBridge(Adapter):
    default_command = sys.executable
    policy = Policy.BUS_SUPERVISED

    def session_arguments(self, activation: Activation) -> list[str]:
        return [__file__, "stay", activation.agent, *activation.args]

    def launch_arguments(self, activation: Activation) -> list[str]:
        return [__file__, "leave", activation.agent, *activation.args]

    def takes_prompt(self, activation: Activation) -> bool:
        return True  # nothing need be typed: the bridge reads its orders from the bus


def ask(endpoint: str, prompt: str) -> dict[str, str]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(endpoint)
        connection.sendall(json.dumps({"directory": os.getcwd(), "prompt": prompt}).encode() + b"\n")
        answer: dict[str, str] = json.loads(connection.makefile("rb").readline())
    return answer


def bridge(when_idle: str, agent: str, endpoint: str) -> None:
    bus = Bus()
    while True:
        claim = bus.wait(agent, timeout_seconds=0 if when_idle == "leave" else 3600, poll_seconds=0.2)
        if claim is None:
            if when_idle == "leave":
                return
            continue
        order = message.parse(Path(claim).read_bytes())
        if order and order.get("type") == "IMPLEMENT":
            answer = ask(endpoint, order.body)
            # The order's key names its Task and round, and so the completion's does.
            key = order.get("dedupe_key").removesuffix(":implement") or order.get("id")
            facts = {"dedupe_key": f"{key}:done", "related_commit": answer["commit"]}
            bus.send(agent, order.get("from"), "IMPLEMENTATION_DONE", "Done", answer["summary"], **facts)
        elif order and order.get("type") == "STOP":
            bus.set_state(agent, "STOPPED")
            when_idle = "leave"
        bus.complete(claim)


if __name__ == "__main__":
    bridge(*sys.argv[1:])
