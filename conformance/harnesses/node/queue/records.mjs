// Records: the small JSON files of a bus.

import { readPlain } from "./files.mjs";
import { Refused } from "./refusal.mjs";

const MAX_BYTES = 4 * 1024 * 1024;
const MAX_NESTING = 64;

export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

export function encodeRecord(record) {
  const data = Buffer.from(`${JSON.stringify(record, null, 2)}\n`);
  if (data.length > MAX_BYTES) throw new Refused("too-large", "a record of over 4 MiB could not be read back");
  return data;
}

/** The record in a file, or null if it is missing or damaged in any way. */
export function readRecord(path) {
  const data = readPlain(path, MAX_BYTES + 1);
  if (data === null || data.length > MAX_BYTES) return null;
  try {
    const record = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(data));
    return isObject(record) && !nestedDeeper(record, MAX_NESTING) ? record : null;
  } catch {
    return null;
  }
}

function nestedDeeper(value, limit) {
  if (typeof value !== "object" || value === null) return false;
  return limit === 0 || Object.values(value).some((inner) => nestedDeeper(inner, limit - 1));
}
