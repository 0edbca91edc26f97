// `wait` claims one message for an agent, and `complete` says that the work is done.

import { hostname } from "node:os";
import { basename, dirname, resolve } from "node:path";
import { countdown, milliseconds, now, sleep } from "./clock.mjs";
import { exists, isPlain, move, randomHex, remove, statOf, syncDirectory } from "./files.mjs";
import { LAST_INSTANT, iso } from "./instants.mjs";
import { isMessage, leaseOf, renamed } from "./layout.mjs";
import { withLock } from "./locks.mjs";
import { messageFault } from "./message.mjs";
import { Refused } from "./refusal.mjs";
import { agentIds, readConfig, requireAgent } from "./registry.mjs";
import { setUp } from "./setup.mjs";
import { refuseIfImplementerFailed } from "./states.mjs";

/** Returns the path of the claim, or null at the timeout. */
export function wait(bus, agent, { timeoutSeconds = 7_200, pollSeconds = 5, leaseSeconds = 14_400 }) {
  const timeLeft = countdown(milliseconds(timeoutSeconds, "the timeout", { allowZero: true }));
  const pollMs = milliseconds(pollSeconds, "the poll interval");
  const leaseMs = milliseconds(leaseSeconds, "the lease");
  for (;;) {
    const isLastLook = timeLeft() <= 0; // asked first, so that the last look starts after the deadline
    const config = setUp(bus);
    requireAgent(config, agent);
    refuseIfImplementerFailed(bus, config, agent);
    const claim = withLock(bus, `queue-${agent}`, () => claimOldest(bus, agent, leaseMs));
    if (claim || isLastLook) return claim;
    sleep(Math.min(pollMs, timeLeft()));
  }
}

function claimOldest(bus, agent, leaseMs) {
  const names = bus.messages(agent, "new");
  // Read after the listing, or a message from an agent that was only just added would be quarantined.
  const agents = agentIds(readConfig(bus));
  for (const name of names) {
    const path = bus.stage(agent, "new", name);
    const stat = statOf(path);
    if (stat === null) continue;
    const fault = isPlain(stat) ? messageFault(path, agent, agents) : "not a plain file";
    if (fault) {
      quarantine(bus, agent, name, fault);
      continue;
    }
    const claim = bus.stage(agent, "processing", bus.freeName(agent, ["processing", "processed"], name));
    // The lease first: a kill in between leaves a spare lease, which the next claim replaces.
    bus.publishRecord(leaseOf(claim), lease(leaseMs));
    if (move(path, claim)) return claim;
    remove(leaseOf(claim));
  }
  return null;
}

function lease(leaseMs) {
  const claimedAt = now();
  return {
    claimed_at: iso(claimedAt),
    expires_at: iso(Math.min(claimedAt + leaseMs, LAST_INSTANT)),
    pid: process.pid,
    host: hostname(),
    claim_token: randomHex(32),
  };
}

function quarantine(bus, agent, name, reason) {
  const target = bus.stage(agent, "quarantine", bus.freeName(agent, ["quarantine"], name));
  // The explanation first, so that a kill never leaves the message without one.
  bus.publishRecord(`${target}.error.json`, { reason, quarantined_at: iso(now()) });
  move(bus.stage(agent, "new", name), target);
}

/** Returns the path in `processed/`. It takes no lock: against `recover`, only one rename can succeed. */
export function complete(bus, path) {
  const claim = resolve(path);
  const name = basename(claim);
  const agent = agentIds(setUp(bus)).find((each) => bus.stage(each, "processing") === dirname(claim));
  const couldBeClaim = agent && isMessage(name) && !name.includes("\0");
  const done = couldBeClaim && (moveToProcessed(bus, agent, name) ?? alreadyProcessed(bus, agent, name));
  if (!done) throw new Refused("not-a-claim", `${path} is not a claimed message of this bus`);
  remove(leaseOf(claim));
  return done;
}

function moveToProcessed(bus, agent, name) {
  const claim = bus.stage(agent, "processing", name);
  const done = bus.stage(agent, "processed", name);
  // A claim made here has a name that is free in `processed/`. One made by another program may not.
  const target = exists(done) ? bus.stage(agent, "processed", renamed(name)) : done;
  return isPlain(statOf(claim)) && move(claim, target) ? target : null;
}

function alreadyProcessed(bus, agent, name) {
  const done = bus.stage(agent, "processed", name);
  if (!isPlain(statOf(done))) return null;
  // The first attempt may have been killed before it synced.
  syncDirectory(bus.stage(agent, "processed"));
  syncDirectory(bus.stage(agent, "processing"));
  return done;
}
