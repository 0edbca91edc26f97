// `config.json` lists the agents, and says which of them plans, implements and reviews.

import { isObject, readRecord } from "./records.mjs";
import { Refused } from "./refusal.mjs";

export const DEFAULT_CONFIG = {
  version: 1,
  agents: [
    { id: "codex", adapter: "codex-cli" },
    { id: "antigravity", adapter: "antigravity-cli" },
  ],
  workflow: { planner: "codex", implementer: "antigravity", reviewer: "codex" },
};

const AGENT_ID = /^[a-z][a-z0-9_-]{0,63}$/;
const WINDOWS_DEVICE = /^(con|prn|aux|nul|com[1-9]|lpt[1-9])$/;

const isString = (value) => typeof value === "string";
const isStringList = (value) => Array.isArray(value) && value.every(isString);

export const agentIds = (config) => config.agents.map((agent) => agent.id);

export function readConfig(bus) {
  const config = readRecord(bus.path("config.json"));
  const fault = configFault(config);
  if (fault) throw new Refused("bad-config", `config.json cannot be used: ${fault}`);
  return config;
}

export function requireAgent(config, agent) {
  if (!agentIds(config).includes(agent)) throw new Refused("unknown-agent", `${agent} is not registered`);
}

function configFault(config) {
  if (config === null) return "it is not a plain file that holds a JSON object";
  const { version, agents, workflow = {} } = config;
  if (version !== 1) return "its version is not 1";
  if (!Array.isArray(agents) || agents.length === 0) return "it lists no agents";
  const fault = agents.map(agentFault).find(Boolean);
  if (fault) return fault;
  const ids = new Set(agentIds(config));
  if (ids.size < agents.length) return "an agent is listed twice";
  if (!isObject(workflow)) return "its workflow is not an object";
  if (!Object.values(workflow).every((holder) => ids.has(holder))) return "a role is held by no listed agent";
  return null;
}

/** What is wrong with an agent's entry, or null. */
export function agentFault(agent) {
  if (!isObject(agent)) return "an agent is not an object";
  const { id, adapter, command, args = [], versionArgs = [] } = agent;
  if (!isString(id) || !AGENT_ID.test(id) || WINDOWS_DEVICE.test(id)) return `${JSON.stringify(id)} is no agent id`;
  if (!isString(adapter) || !adapter) return `${id} has no adapter`;
  if (command !== undefined && !(isString(command) && command.trim())) return `${id} has a blank command`;
  if (!isStringList(args) || !isStringList(versionArgs)) return `the arguments of ${id} are not a list of strings`;
  return null;
}
