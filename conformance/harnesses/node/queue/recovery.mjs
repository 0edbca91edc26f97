// `recover` takes back the claims, and deletes the locks, of agents that have gone away.

import { ageOf, milliseconds, now } from "./clock.mjs";
import { list, move, remove, statOf } from "./files.mjs";
import { readInstant } from "./instants.mjs";
import { leaseOf, renamed } from "./layout.mjs";
import { STALE_MS, breakIfAbandoned, withLock } from "./locks.mjs";
import { readRecord } from "./records.mjs";
import { agentIds, requireAgent } from "./registry.mjs";
import { setUp } from "./setup.mjs";

// However impatient the caller, a lock's new owner gets this long to write its name.
const MIN_LOCK_STALE_MS = 1_000;

/** Returns what was recovered, for one agent or else for all. */
export function recover(bus, { agent, staleAfterSeconds = 14_400 }) {
  const config = setUp(bus);
  if (agent !== undefined) requireAgent(config, agent);
  const staleAfterMs = milliseconds(staleAfterSeconds, "the age", { allowZero: true });
  const lockStaleMs = Math.max(MIN_LOCK_STALE_MS, Math.min(staleAfterMs, STALE_MS));

  const messages = (agent === undefined ? agentIds(config) : [agent]).flatMap((each) =>
    withLock(bus, `queue-${each}`, () => recoverClaims(bus, each, staleAfterMs), lockStaleMs),
  );
  const locks = list(bus.path("locks")).filter((name) => breakIfAbandoned(bus, name, lockStaleMs));
  return [...messages, ...locks.map((name) => ({ kind: "lock", name }))];
}

function recoverClaims(bus, agent, staleAfterMs) {
  const recovered = [];
  for (const priorName of bus.messages(agent, "processing")) {
    const claim = bus.stage(agent, "processing", priorName);
    if (!isStale(claim, staleAfterMs)) continue;
    const name = renamed(priorName); // so that the former claimant's path cannot complete the next claim
    if (!move(claim, bus.stage(agent, "new", name))) continue; // it was completed after all
    remove(leaseOf(claim));
    recovered.push({ kind: "message", role: agent, agent, name, prior_name: priorName });
  }
  // A kill beside a rename can leave a lease with no message.
  for (const name of list(bus.stage(agent, "processing")).filter((each) => each.endsWith(leaseOf(".md")))) {
    const lease = bus.stage(agent, "processing", name);
    if (!statOf(lease.slice(0, -leaseOf("").length))) remove(lease);
  }
  return recovered;
}

function isStale(claim, staleAfterMs) {
  const expiresAt = readInstant(readRecord(leaseOf(claim))?.expires_at);
  if (expiresAt !== null) return now() >= expiresAt;
  // A rename sets the change time, so that is when a message with no lease was claimed.
  const since = statOf(leaseOf(claim))?.mtimeMs ?? statOf(claim)?.ctimeMs;
  return since !== undefined && ageOf(since) >= staleAfterMs;
}
