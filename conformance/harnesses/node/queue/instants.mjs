// An instant is milliseconds since 1970. Records hold it as ISO, and file names start with its 17-digit stamp.

export const LAST_INSTANT = Date.parse("9999-12-31T23:59:59.999Z");

const ISO = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?::(\d\d)(?:[.,](\d+))?)?(Z|[+-]\d\d:?\d\d)?)?$/;
const STAMP = /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d{3})/;

export const iso = (instant) => new Date(instant).toISOString();

const stamp = (instant) => iso(instant).replace(/\D/g, "");

/** The instant that an ISO date names, or null. `Date.parse` alone would take 30 February, and assume local time. */
export function readInstant(value) {
  const match = typeof value === "string" && ISO.exec(value);
  if (!match) return null;
  const [, day, time = "00:00", seconds = "00", fraction = "", zone = "Z"] = match;
  const instant = Date.parse(`${day}T${time}:${seconds}.${fraction.padEnd(3, "0").slice(0, 3)}${zone}`);
  return Number.isNaN(instant) || !iso(Date.parse(day)).startsWith(day) ? null : instant;
}

function stampedInstant(name) {
  const match = STAMP.exec(name);
  return match && readInstant(match[0].replace(STAMP, "$1-$2-$3T$4:$5:$6.$7Z"));
}

/** A stamp that sorts after all of these names, even if the clock has stood still or gone back. */
export function nextStamp(now, names) {
  const present = stamp(now);
  const ahead = names.filter((name) => name >= present).map(stampedInstant);
  const usable = ahead.filter((instant) => instant !== null && instant < LAST_INSTANT);
  return stamp(usable.reduce((next, instant) => Math.max(next, instant + 1), now));
}
