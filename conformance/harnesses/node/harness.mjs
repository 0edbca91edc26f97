// Turns each request on standard input into a call on the queue, and writes the reply to standard output.

import { complete, wait } from "./queue/claiming.mjs";
import { setClockOffset } from "./queue/clock.mjs";
import { Bus } from "./queue/layout.mjs";
import { recover } from "./queue/recovery.mjs";
import { Refused } from "./queue/refusal.mjs";
import { send } from "./queue/sending.mjs";
import { addAgent, clean, setUp } from "./queue/setup.mjs";
import { setState, status } from "./queue/states.mjs";

let bus;

const verbs = {
  hello: () => ({ name: "node-example", version: "1.0", profiles: ["queue"], capabilities: ["clock"] }),

  open({ root }) {
    bus = new Bus(root);
    setClockOffset(0);
  },

  clock: ({ offset_ms }) => setClockOffset(offset_ms),

  "queue.init"() {
    setUp(bus);
  },

  "queue.send": ({ from, to, type, subject, body, dedupe_key, related_commit }) => ({
    path: send(bus, { from, to, type, subject, body, dedupeKey: dedupe_key, relatedCommit: related_commit }),
  }),

  "queue.wait": ({ agent, timeout_seconds, poll_seconds, lease_seconds }) => ({
    path: wait(bus, agent, { timeoutSeconds: timeout_seconds, pollSeconds: poll_seconds, leaseSeconds: lease_seconds }),
  }),

  "queue.complete": ({ path }) => ({ path: complete(bus, path) }),

  "queue.recover": ({ agent, stale_after_seconds }) => ({
    recovered: recover(bus, { agent, staleAfterSeconds: stale_after_seconds }),
  }),

  "queue.state": ({ agent, state, details, related_commit }) =>
    setState(bus, agent, state, { details, relatedCommit: related_commit }),

  "queue.status": () => status(bus),

  "queue.agent-add": ({ agent, adapter, command, args }) => addAgent(bus, { id: agent, adapter, command, args }),

  "queue.clean": ({ confirm }) => clean(bus, confirm),
};

function answer(request) {
  if (!Object.hasOwn(verbs, request.op)) return { ok: false, error: "unsupported" };
  try {
    return { ok: true, ...verbs[request.op](request) };
  } catch (error) {
    if (error instanceof Refused) return { ok: false, error: error.reason, detail: error.message };
    console.error(error);
    return { ok: false, error: "broken", detail: String(error) };
  }
}

// Not `readline`: some versions of it also end a line at U+2028, which a JSON string may hold.
async function* lines(stream) {
  let unfinished = "";
  for await (const chunk of stream.setEncoding("utf8")) {
    const pieces = chunk.split("\n");
    pieces[0] = unfinished + pieces[0];
    unfinished = pieces.pop();
    yield* pieces;
  }
}

for await (const line of lines(process.stdin)) {
  const request = JSON.parse(line);
  process.stdout.write(`${JSON.stringify({ id: request.id, ...answer(request) })}\n`);
}
