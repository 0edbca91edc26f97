// `send` publishes a message in the recipient's `new/`, at most once for each dedupe key.

import { createHash } from "node:crypto";
import { basename, dirname } from "node:path";
import { now } from "./clock.mjs";
import { randomHex, syncDirectory } from "./files.mjs";
import { iso, nextStamp } from "./instants.mjs";
import { STAGES, isMessage } from "./layout.mjs";
import { withLock } from "./locks.mjs";
import { readHeader, render, tidy } from "./message.mjs";
import { readRecord } from "./records.mjs";
import { requireAgent } from "./registry.mjs";
import { setUp } from "./setup.mjs";

/** Returns the message's path. */
export function send(bus, given) {
  const config = setUp(bus);
  const draft = tidy(given);
  requireAgent(config, draft.from);
  requireAgent(config, draft.to);
  return draft.dedupeKey ? publishOnce(bus, draft) : publishMessage(bus, draft, randomHex(32));
}

function publishMessage(bus, draft, id) {
  const sentAt = now();
  // A claim can come back to `new/`, so the stamp has to sort after the claims too.
  const stamp = nextStamp(sentAt, [...bus.messages(draft.to, "new"), ...bus.messages(draft.to, "processing")]);
  const path = bus.stage(draft.to, "new", `${stamp}-${draft.type.slice(0, 64)}-${id.slice(0, 12)}.md`);
  bus.publish(path, render(draft, id, sentAt));
  return path;
}

function publishOnce(bus, draft) {
  const id = createHash("sha256").update(`${draft.from}\0${draft.to}\0${draft.dedupeKey}`).digest("hex");
  const recordPath = bus.path("dedupe", `${id}.json`);
  return withLock(bus, `dedupe-${id}`, () => {
    const hint = recordedName(readRecord(recordPath));
    // Search even with no record: a sender can be killed between its message and its record.
    const earlier = withLock(bus, `queue-${draft.to}`, () => findMessage(bus, draft.to, id, hint));
    if (earlier) syncDirectory(dirname(earlier)); // or before its sync
    const path = earlier ?? publishMessage(bus, draft, id);
    if (!earlier || !hint) {
      bus.publishRecord(recordPath, { message_id: id, message_name: basename(path), created_at: iso(now()) });
    }
    return path;
  });
}

function recordedName(record) {
  const name = record?.message_name;
  return typeof name === "string" && isMessage(name) && !/[/\0]/.test(name) ? name : null;
}

/**
 * The path of the message with this id, or null. Under the queue lock a message can only move forward, by
 * `complete`, so a search in the order of the stages cannot miss it.
 */
function findMessage(bus, agent, id, hint) {
  const search = (namesIn) => {
    for (const stage of STAGES) {
      const paths = namesIn(stage).map((name) => bus.stage(agent, stage, name));
      const found = paths.find((path) => readHeader(path)?.get("id") === id);
      if (found) return found;
    }
    return null;
  };
  // The recorded name saves reading every header, unless a recovery has renamed the message.
  return (hint && search(() => [hint])) ?? search((stage) => bus.messages(agent, stage));
}
