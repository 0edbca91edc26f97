// Keeps the bus out of commits.

import fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { unless, writeSynced } from "./files.mjs";
import { Refused } from "./refusal.mjs";

const EXCLUDE_LINE = ".agent-bus/";

const readText = (path) => unless(["ENOENT", "ENOTDIR"], () => fs.readFileSync(path, "utf8")) ?? "";

/** In a linked work tree or a submodule, `.git` is a file that says where the directory is. */
function commonGitDirectory(root) {
  const dotGit = join(root, ".git");
  if (fs.statSync(dotGit, { throwIfNoEntry: false })?.isDirectory()) return dotGit;
  const pointer = /^gitdir: (.+)/.exec(readText(dotGit));
  if (!pointer) throw new Refused("no-repository", `${root} is not the top of a git work tree`);
  const gitDirectory = resolve(root, pointer[1]);
  return resolve(gitDirectory, readText(join(gitDirectory, "commondir")).trim());
}

export function excludeBus(root) {
  const exclude = join(commonGitDirectory(root), "info", "exclude");
  const existing = readText(exclude);
  if (existing.split(/[\r\n]/).includes(EXCLUDE_LINE)) return;
  const unfinished = existing !== "" && !existing.endsWith("\n");
  fs.mkdirSync(dirname(exclude), { recursive: true });
  writeSynced(exclude, `${unfinished ? "\n" : ""}${EXCLUDE_LINE}\n`, "a");
}
