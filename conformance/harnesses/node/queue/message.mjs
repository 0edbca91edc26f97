// The bytes of a message: a header between two lines of `---`, then the body.

import { readPlain } from "./files.mjs";
import { iso, readInstant } from "./instants.mjs";
import { Refused } from "./refusal.mjs";

const MAX_BODY_BYTES = 16 * 1024 * 1024;
const MAX_HEADER_BYTES = 1024 * 1024;

const REQUIRED_FIELDS = ["id", "from", "to", "type", "created_at", "subject"];

const TOKEN = /^[A-Za-z0-9._/@:+-]*$/;
const YAML_WORD = /^(y|n|yes|no|on|off|true|false|null)$/i;
const YAML_NUMBER = /^([0-9][0-9_.:tz+-]*(e[+-]?[0-9]+)?|0x[0-9a-f_]+|0o[0-7_]+|0b[01_]+)$/i; // dates and times too
const YAML_FORBIDDEN = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;

// Writing.

/** The draft as it will be stored. */
export function tidy({ from, to, type, subject, body, dedupeKey = "", relatedCommit = "" }) {
  if (!type || !subject) throw new Refused("usage", "a message needs a type and a subject");
  if (!TOKEN.test(dedupeKey) || !TOKEN.test(relatedCommit)) {
    throw new Refused("bad-value", "a key or a commit holds only A-Z a-z 0-9 and . _ / @ : + -");
  }
  if (Buffer.byteLength(body) > MAX_BODY_BYTES) throw new Refused("too-large", "the body is over 16 MiB");
  // An escape takes at most six bytes, and the other fields take under 512.
  if (6 * [...(type + subject + dedupeKey + relatedCommit)].length + 512 > MAX_HEADER_BYTES) {
    throw new Refused("too-large", "the header could be over 1 MiB");
  }
  return {
    from,
    to,
    type: type.toUpperCase().replace(/[^A-Z0-9_-]/g, "_"),
    subject: subject.replace(/[\r\n]/g, " ").replace(/\p{Surrogate}/gu, "\ufffd"),
    body: body.replace(/^\ufeff/, ""),
    dedupeKey,
    relatedCommit,
  };
}

export function render(draft, id, now) {
  return [
    "---",
    `id: ${scalar(id)}`,
    `from: ${scalar(draft.from)}`,
    `to: ${scalar(draft.to)}`,
    `type: ${scalar(draft.type)}`,
    `created_at: ${iso(now)}`,
    `related_commit: ${scalar(draft.relatedCommit)}`,
    `dedupe_key: ${scalar(draft.dedupeKey)}`,
    `subject: ${quoted(draft.subject)}`,
    "---",
    `${draft.body}\n`,
  ].join("\n");
}

/** A token goes bare unless YAML would read it as something other than text. */
function scalar(token) {
  const misread = /^[^A-Za-z0-9]|:$/.test(token) || YAML_WORD.test(token) || YAML_NUMBER.test(token);
  return misread ? quoted(token) : token;
}

function quoted(text) {
  const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(YAML_FORBIDDEN, escape);
}

// Reading.

/** A map of a message's fields, less their quotes, or null if there is no plain file with a header. */
export function readHeader(path) {
  const text = readPlain(path, MAX_HEADER_BYTES)?.toString() ?? "";
  const end = text.search(/\n---\r?\n/);
  if (end < 0 || !/^\ufeff?---\r?\n/.test(text)) return null;
  const header = new Map();
  for (const line of text.slice(0, end).split("\n")) {
    const colon = line.indexOf(":");
    if (colon >= 0) header.set(line.slice(0, colon).trim(), unquoted(line.slice(colon + 1).trim()));
  }
  return header;
}

const unquoted = (value) => value.replace(/^"|"$/g, "");

/** An editor may show a header that a reader cannot find. No UTF-8 text has any of these bytes. */
function whyNoHeader(path) {
  const isText = !readPlain(path, 2)?.some((byte) => [0x00, 0xfe, 0xff].includes(byte));
  return isText ? "missing YAML front matter" : "not UTF-8 text";
}

/** Why the message at this path, in this agent's inbox, cannot be delivered, or null. */
export function messageFault(path, inbox, agents) {
  const header = readHeader(path);
  if (header === null) return whyNoHeader(path);
  const missing = REQUIRED_FIELDS.find((field) => !header.get(field));
  if (missing) return `missing ${missing}`;
  if (!agents.includes(header.get("from")) || header.get("to") !== inbox) return "invalid message agent";
  if (readInstant(header.get("created_at")) === null) return "invalid created_at";
  return null;
}
