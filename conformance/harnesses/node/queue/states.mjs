// An agent says what it is doing by adding a record to `state/AGENT/`, and `status` reports on the whole bus.

import { hostname } from "node:os";
import { now } from "./clock.mjs";
import { list, randomHex } from "./files.mjs";
import { iso, nextStamp, readInstant } from "./instants.mjs";
import { readRecord } from "./records.mjs";
import { Refused } from "./refusal.mjs";
import { agentIds, requireAgent } from "./registry.mjs";
import { setUp } from "./setup.mjs";

const STATES = [
  "IDLE",
  "CLARIFYING",
  "SPEC_READY",
  "IMPLEMENTING",
  "WAITING",
  "REVIEWING",
  "CHANGES_REQUESTED",
  "APPROVED",
  "RELEASING",
  "STOPPED",
  "ERROR",
];

const recordNames = (bus, agent) => list(bus.path("state", agent)).filter((name) => name.endsWith(".json"));

export function setState(bus, agent, state, { details = "", relatedCommit = "" }) {
  requireAgent(setUp(bus), agent);
  if (!STATES.includes(state)) throw new Refused("bad-value", `${state} is not one of ${STATES.join(", ")}`);
  const updatedAt = now();
  const name = `${nextStamp(updatedAt, recordNames(bus, agent))}-${randomHex(8)}.json`;
  bus.publishRecord(bus.path("state", agent, name), {
    agent,
    state,
    details,
    related_commit: relatedCommit,
    updated_at: iso(updatedAt),
    process_id: process.pid,
    machine_name: hostname(),
  });
}

/** The newest record that is not damaged, or null. */
function currentState(bus, agent) {
  for (const name of recordNames(bus, agent).reverse()) {
    const record = readRecord(bus.path("state", agent, name));
    const isValid = record?.agent === agent && STATES.includes(record.state) && readInstant(record.updated_at) !== null;
    if (isValid) return record;
  }
  return null;
}

/** A planner or a reviewer would otherwise wait for hours on work that is not coming. */
export function refuseIfImplementerFailed(bus, config, waiter) {
  const { planner, implementer, reviewer } = config.workflow ?? {};
  if (!implementer || (waiter !== planner && waiter !== reviewer)) return;
  if (currentState(bus, implementer)?.state === "ERROR") {
    throw new Refused("agent-failed", `the implementer ${implementer} is in ERROR`);
  }
}

export function status(bus) {
  const queues = {};
  const states = {};
  for (const agent of agentIds(setUp(bus))) {
    const count = (stage) => bus.messages(agent, stage).length;
    queues[agent] = { new: count("new"), processing: count("processing"), processed: count("processed") };
    states[agent] = currentState(bus, agent);
  }
  return { queues, states };
}
