// What the system says about the process that has a pid. Without Linux's /proc, only that there is one.

import fs from "node:fs";

const TICK_MS = 10; // USER_HZ is 100 wherever Node runs

/** Some fields of /proc/PID/stat, or null. They follow the command's name, which may hold anything. */
function factsOf(pid) {
  try {
    const line = fs.readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = line.slice(line.lastIndexOf(")") + 2).split(" ");
    return { state: fields[0], threads: Number(fields[17]), startTicks: Number(fields[19]) };
  } catch {
    return null;
  }
}

export function isRunning(pid) {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if (error.code === "ESRCH") return false; // EPERM is another user's process
  }
  // A process is also called a zombie once its first thread has ended, while the others work on.
  const facts = factsOf(pid);
  return !(facts?.state === "Z" && facts.threads < 2);
}

/** In milliseconds since 1970, or null. */
export function startOf(pid) {
  const facts = factsOf(pid);
  const booted = facts && /^btime (\d+)$/m.exec(fs.readFileSync("/proc/stat", "utf8"));
  return booted ? booted[1] * 1000 + facts.startTicks * TICK_MS : null;
}
