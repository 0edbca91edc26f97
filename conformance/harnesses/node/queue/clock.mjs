// The time of day, which can be shifted, and deadlines, which always run in real time.

import { Refused } from "./refusal.mjs";

let offsetMs = 0;

export function setClockOffset(ms) {
  offsetMs = ms;
}

export const now = () => Date.now() + offsetMs;

export const ageOf = (fileTimeMs) => now() - Math.floor(fileTimeMs);

/** Returns a function that gives the milliseconds left. */
export function countdown(ms) {
  const deadline = performance.now() + ms;
  return () => deadline - performance.now();
}

/** Blocks the thread. A process does one operation at a time, so nothing else is kept waiting. */
export function sleep(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

export function milliseconds(seconds, what, { allowZero = false } = {}) {
  if (!Number.isFinite(seconds) || seconds < 0 || (seconds === 0 && !allowZero)) {
    throw new Refused("usage", `${what} has to be a number ${allowZero ? "from zero up" : "above zero"}`);
  }
  return Math.ceil(seconds * 1000);
}
