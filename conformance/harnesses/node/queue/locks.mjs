// A lock is the directory `locks/NAME`, and the `owner.json` inside says who holds it.
// Nothing here is synced: no owner outlives a power cut.

import fs from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { ageOf, countdown, now, sleep } from "./clock.mjs";
import { list, randomHex, refuseUnlessDirectory, statOf, succeeds, unless } from "./files.mjs";
import { iso, readInstant } from "./instants.mjs";
import { isRunning, startOf } from "./processes.mjs";
import { encodeRecord, readRecord } from "./records.mjs";
import { Refused } from "./refusal.mjs";

const TIMEOUT_MS = 10_000;
export const STALE_MS = 30_000;
const BIRTH_SLACK_MS = 5_000;

const OCCUPIED = ["EEXIST", "ENOTEMPTY"];

const ownerFile = (lock) => join(lock, "owner.json");

const ownerRecord = (token) =>
  encodeRecord({ owner: token, pid: process.pid, host: hostname(), acquired_at: iso(now()) });

/** Runs `work` while holding the lock. */
export function withLock(bus, name, work, staleMs = STALE_MS) {
  const lock = bus.path("locks", name);
  const token = randomHex(32);
  const timeLeft = countdown(TIMEOUT_MS);
  while (!take(lock, token)) {
    refuseUnlessDirectory(lock);
    if (breakIfAbandoned(bus, name, staleMs)) continue;
    if (timeLeft() <= 0) throw new Refused("lock-timeout", `the lock ${name} is still held`);
    sleep(2 + Math.random() * 20); // at random, so that contenders fall out of step
  }
  try {
    return work();
  } finally {
    if (readRecord(ownerFile(lock))?.owner === token) discard(bus, lock);
  }
}

function take(lock, token) {
  // A process that stalls between these steps can lose its directory, so the second is exclusive too.
  return (
    succeeds(() => fs.mkdirSync(lock), ["EEXIST"]) &&
    succeeds(() => fs.writeFileSync(ownerFile(lock), ownerRecord(token), { flag: "wx" }), ["EEXIST", "ENOENT"])
  );
}

/** In one step. Deleting in place could be cut short, and leave a lock with no owner that has to be waited out. */
function discard(bus, lock) {
  const away = bus.temporaryPath();
  if (!succeeds(() => fs.renameSync(lock, away), ["ENOENT"])) return false;
  fs.rmSync(away, { recursive: true, force: true });
  return true;
}

// Telling whether a lock is abandoned.

/** Whether the process that has the owner's pid started after the lock was taken. */
function isReplaced(owner, stat) {
  const takenAt = Math.max(stat.mtimeMs, readInstant(owner.acquired_at) ?? 0);
  return (startOf(owner.pid) ?? 0) > takenAt + BIRTH_SLACK_MS;
}

function hasGone(owner, stat, staleMs) {
  const isLocal = owner?.host === hostname() && Number.isInteger(owner.pid) && owner.pid > 0 && owner.pid < 2 ** 31;
  // A lock from the future is from before the clock was set back.
  if (isLocal ? isReplaced(owner, stat) : ageOf(stat.mtimeMs) < -STALE_MS) return true;
  return isLocal ? !isRunning(owner.pid) : ageOf(stat.mtimeMs) > staleMs;
}

function look(lock) {
  const stat = statOf(lock);
  if (!stat?.isDirectory()) return null;
  const owner = readRecord(ownerFile(lock));
  return { stat, owner, identity: JSON.stringify([stat.ino, stat.mtimeMs, owner]) };
}

function isAbandoned(lock, staleMs) {
  const seen = look(lock);
  // An owner may release its lock and exit between the look and the verdict, so look once more.
  return seen !== null && hasGone(seen.owner, seen.stat, staleMs) && look(lock)?.identity === seen.identity;
}

// Breaking a lock. If two contenders both found it abandoned, the slower would delete the faster one's new lock.
// So they take turns, and each judges again in its turn. Other implementations do not join in these turns;
// against them there is only the shortness of the time between the last look and the deletion.

/** Returns whether this call deleted the lock. */
export function breakIfAbandoned(bus, name, staleMs) {
  const lock = bus.path("locks", name);
  if (!isAbandoned(lock, staleMs)) return false;
  return inBreakersTurn(bus, name, () => {
    const isEmpty = list(lock).length === 0;
    if (!isAbandoned(lock, staleMs)) return false;
    // `rmdir` fails if a slow owner has written its name at last.
    return isEmpty ? succeeds(() => fs.rmdirSync(lock), [...OCCUPIED, "ENOENT"]) : discard(bus, lock);
  });
}

/**
 * Runs `work`, or returns false if it is another's turn.
 *
 * The turn is a directory with one file, named after its holder's token. It is taken by renaming a directory onto
 * it, which works only while it is missing or empty. A dead holder is evicted by deleting its file, and that name
 * is never a successor's. So the turn, unlike a lock, is safe for any number of processes to break at once.
 */
function inBreakersTurn(bus, name, work) {
  const turn = bus.path("tmp", `breaking-${name}`);
  refuseUnlessDirectory(turn);
  for (const holder of list(turn).map((token) => join(turn, token))) {
    const stat = statOf(holder);
    if (stat && hasGone(readRecord(holder), stat, STALE_MS)) fs.rmSync(holder, { force: true });
  }

  const token = randomHex(32);
  const bid = bus.temporaryPath();
  fs.mkdirSync(bid);
  fs.writeFileSync(join(bid, token), ownerRecord(token));
  if (!succeeds(() => fs.renameSync(bid, turn), OCCUPIED)) {
    fs.rmSync(bid, { recursive: true });
    return false;
  }
  try {
    return work();
  } finally {
    fs.rmSync(join(turn, token), { force: true });
    unless([...OCCUPIED, "ENOENT"], () => fs.rmdirSync(turn));
  }
}
