"""Agent states, and the status of the whole bus."""

import os

from busref.agentbus.store import Store, host_name, nonce
from busspec.agentbus import instants
from busspec.agentbus.queue import layout, registry, states
from busspec.agentbus.records import Record
from busspec.refusal import Refused


def append(store: Store, agent: str, state: str, details: str, commit: str) -> str:
    now, directory = store.now(), layout.state_folder(agent)
    name = states.name(instants.next_stamp(now, store.names(directory)), nonce())
    record = states.record(agent, state, details, commit, now, os.getpid(), host_name())
    return store.publish_record(f"{directory}/{name}", record)


def current(store: Store, agent: str) -> states.Current:
    directory = layout.state_folder(agent)
    return states.current(agent, store.names(directory), lambda name: store.record(f"{directory}/{name}"))


def watched(config: Record, agent: str) -> list[str]:
    return [agent, *filter(None, [states.watched_implementer(config, agent)])]


def refuse_if_failed(store: Store, agents: list[str]) -> None:
    for agent in agents:
        record = current(store, agent).record
        if record and record["state"] == "ERROR":
            raise Refused(
                "agent-failed", f"{agent} is in the ERROR state: {record.get('details') or 'no details'}"
            )


def status(store: Store, config: Record) -> Record:
    agents = registry.agent_ids(config)
    now = {agent: current(store, agent) for agent in agents}

    def count(agent: str, stage: str) -> int:
        return sum(map(layout.is_message, store.names(layout.folder(agent, stage))))

    return {
        "root": store.root,
        "bus": store.directory,
        "config": config,
        "states": {agent: now[agent].record for agent in agents},
        "queues": {agent: {stage: count(agent, stage) for stage in layout.STAGES[:3]} for agent in agents},
        "diagnostics": {
            "invalid_state_records": {agent: now[agent].passed_over for agent in agents},
            "quarantined_messages": {agent: count(agent, layout.QUARANTINE) for agent in agents},
        },
    }
