// Where things are in a bus, and what messages are called.

import { join, resolve } from "node:path";
import { exists, list, pathBytes, publish, randomHex } from "./files.mjs";
import { encodeRecord } from "./records.mjs";

/** In the order that a message goes through them. */
export const STAGES = ["new", "processing", "processed", "quarantine"];

// File systems stop at 255, and a name has to leave room for `.lease.json`.
const MAX_NAME_BYTES = 200;

export class Bus {
  constructor(root) {
    this.root = resolve(root);
  }

  path(...parts) {
    return join(this.root, ".agent-bus", ...parts);
  }

  /** An agent's directory for a stage, or with `name` a file in it. */
  stage(agent, stage, name = "") {
    return stage === "quarantine" ? this.path("quarantine", agent, name) : this.path("inbox", agent, stage, name);
  }

  /** The names of the messages in a stage, oldest first. */
  messages(agent, stage) {
    return list(this.stage(agent, stage)).filter(isMessage);
  }

  temporaryPath() {
    return this.path("tmp", `${randomHex(32)}.tmp`);
  }

  publish(path, data) {
    publish(path, data, this.temporaryPath());
  }

  publishRecord(path, record) {
    this.publish(path, encodeRecord(record));
  }

  /** The name itself if it is short enough and free in these stages, since a rename would replace its twin. */
  freeName(agent, stages, name) {
    const usable = fits(name) && !stages.some((stage) => exists(this.stage(agent, stage, name)));
    return usable ? name : this.freeName(agent, stages, renamed(name));
  }
}

export const isMessage = (name) => name.endsWith(".md");

export const leaseOf = (claim) => `${claim}.lease.json`;

const fits = (name) => pathBytes(name).length <= MAX_NAME_BYTES;

/** Another name that sorts in the same place. Its mark replaces any earlier one, so that names do not grow. */
export function renamed(name) {
  const stem = name.replace(/(-r[0-9a-f]{8})*\.md$/, "");
  const ending = `-r${randomHex(8)}.md`;
  if (fits(stem + ending)) return stem + ending;
  const characters = [...stem];
  return [...characters.slice(0, 30), ...characters.slice(-13), ending].join("");
}
