// Creating a bus, adding agents to it, and deleting it.

import fs from "node:fs";
import { ensureDirectory, exists, refuseUnlessDirectory, syncDirectory } from "./files.mjs";
import { excludeBus } from "./git.mjs";
import { STAGES } from "./layout.mjs";
import { withLock } from "./locks.mjs";
import { Refused } from "./refusal.mjs";
import { DEFAULT_CONFIG, agentFault, agentIds, readConfig } from "./registry.mjs";

const SHARED_DIRECTORIES = ["specs", "reviews", "evidence", "releases", "dedupe", "locks", "logs", "tmp", "launch"];
const AGENT_PARENTS = ["inbox", "quarantine", "state"];

const CONFIRMATION = "DELETE_AGENT_BUS";

/** Every operation but `clean` starts here. Creates what is missing, refuses links, and returns the registry. */
export function setUp(bus) {
  excludeBus(bus.root);
  ensureDirectory(bus.path());
  for (const name of [...SHARED_DIRECTORIES, ...AGENT_PARENTS]) ensureDirectory(bus.path(name));
  ensureConfig(bus);
  const config = readConfig(bus);
  for (const agent of agentIds(config)) ensureAgentDirectories(bus, agent);
  return config;
}

function ensureConfig(bus) {
  const path = bus.path("config.json");
  if (exists(path)) return;
  withLock(bus, "config", () => {
    // Another process may have created it meanwhile, and even added an agent.
    if (!exists(path)) bus.publishRecord(path, DEFAULT_CONFIG);
  });
}

function ensureAgentDirectories(bus, agent) {
  for (const parent of AGENT_PARENTS) ensureDirectory(bus.path(parent, agent));
  for (const stage of STAGES) ensureDirectory(bus.stage(agent, stage));
}

export function addAgent(bus, entry) {
  setUp(bus);
  const fault = agentFault(entry);
  if (fault) throw new Refused("bad-value", fault);
  withLock(bus, "config", () => {
    const config = readConfig(bus);
    if (agentIds(config).includes(entry.id)) throw new Refused("duplicate-agent", `${entry.id} is already registered`);
    ensureAgentDirectories(bus, entry.id);
    bus.publishRecord(bus.path("config.json"), { ...config, agents: [...config.agents, entry] });
  });
}

export function clean(bus, confirmation) {
  if (confirmation !== CONFIRMATION) throw new Refused("usage", `confirm with ${CONFIRMATION}`);
  refuseUnlessDirectory(bus.path());
  fs.rmSync(bus.path(), { recursive: true, force: true }); // deletes a link, not what it leads to
  syncDirectory(bus.root);
}
