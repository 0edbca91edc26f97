// File operations that follow no link, expect other processes to move things, and are on disk when they return.

import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { dirname } from "node:path";
import { Refused } from "./refusal.mjs";

const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK } = fs.constants;

const ABSENT = ["ENOENT", "ENOTDIR", "ENAMETOOLONG"];

export const randomHex = (digits) => randomBytes(digits / 2).toString("hex");

/** The result of the action, or null if it fails with one of these codes. */
export function unless(codes, action) {
  try {
    return action();
  } catch (error) {
    if (codes.includes(error.code)) return null;
    throw error;
  }
}

/** Whether the action worked, as against failing with one of these codes. */
export const succeeds = (action, expectedCodes) => unless(expectedCodes, action) !== null;

// A name need not be UTF-8. The high bytes of such a name travel as the lone surrogates U+DC80 to U+DCFF.

function nameFromBytes(bytes) {
  const name = bytes.toString();
  if (Buffer.from(name).equals(bytes)) return name;
  return String.fromCharCode(...Array.from(bytes, (byte) => (byte < 0x80 ? byte : 0xdc00 + byte)));
}

export function pathBytes(path) {
  const pieces = path.split(/([\udc80-\udcff])/u);
  return Buffer.concat(pieces.map((piece, index) => Buffer.from(piece, index % 2 ? "latin1" : "utf8")));
}

// Reading.

/** The names in a directory, in order. */
export function list(directory) {
  const names = unless(ABSENT, () => fs.readdirSync(pathBytes(directory), "buffer")) ?? [];
  return names.sort(Buffer.compare).map(nameFromBytes);
}

export const statOf = (path) => unless(ABSENT, () => fs.lstatSync(pathBytes(path)));

export const exists = (path) => statOf(path) !== null;

// A file that was replaced just after it was opened has no name left, and is still good to read.
export const isPlain = (stat) => stat !== null && stat.isFile() && stat.nlink <= 1;

/** Up to `maxBytes` from the start of a plain file, or null if there is no plain file. */
export function readPlain(path, maxBytes) {
  if (!isPlain(statOf(path))) return null;
  // The flags and the second check catch a link or a pipe that is swapped in after the first.
  const fd = unless([...ABSENT, "ELOOP"], () => fs.openSync(pathBytes(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  if (fd === null) return null;
  return closing(fd, () => {
    const stat = fs.fstatSync(fd);
    if (!isPlain(stat)) return null;
    const data = Buffer.alloc(Math.min(stat.size, maxBytes));
    return data.subarray(0, fs.readSync(fd, data));
  });
}

// Writing.

export function syncDirectory(path) {
  closing(fs.openSync(path, "r"), fs.fsyncSync);
}

export function writeSynced(path, data, flag) {
  closing(fs.openSync(path, flag), (fd) => {
    fs.writeFileSync(fd, data);
    fs.fsyncSync(fd);
  });
}

/** Writes a file by way of `temporary`, so that a reader finds all of it or none of it. */
export function publish(path, data, temporary) {
  try {
    writeSynced(temporary, data, "wx");
    fs.renameSync(temporary, pathBytes(path));
  } catch (error) {
    fs.rmSync(temporary, { force: true });
    throw error;
  }
  syncDirectory(dirname(path));
}

/** Returns false if another process moved the file first. */
export function move(from, to) {
  if (!succeeds(() => fs.renameSync(pathBytes(from), pathBytes(to)), ["ENOENT"])) return false;
  // The new name first: a power cut in between must not leave the file with neither.
  syncDirectory(dirname(to));
  syncDirectory(dirname(from));
  return true;
}

export function remove(path) {
  if (succeeds(() => fs.unlinkSync(pathBytes(path)), ABSENT)) syncDirectory(dirname(path));
}

/** Creates a directory if it is missing. Its parent has to have passed through here already. */
export function ensureDirectory(path) {
  if (!exists(path)) {
    unless(["EEXIST"], () => fs.mkdirSync(path));
    syncDirectory(dirname(path));
  }
  refuseUnlessDirectory(path);
}

/** Refuses a link, or anything else, that stands in for a directory. A missing one passes. */
export function refuseUnlessDirectory(path) {
  const stat = statOf(path);
  if (stat && !stat.isDirectory()) throw new Refused("unsafe-path", `${path} is not a real directory`);
}

function closing(fd, use) {
  try {
    return use(fd);
  } finally {
    fs.closeSync(fd);
  }
}
