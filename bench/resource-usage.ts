/** Reads a process's memory and CPU usage from /proc. */
import { readFileSync } from "node:fs";
import type { Daemon } from "../test/support/daemon.ts";

/** The unit of CPU times in /proc (USER_HZ), which does not depend on the kernel's tick rate. */
const TICK_MS = 10;

export function readMemoryMb({ pid }: Daemon, field: "VmRSS" | "VmHWM"): number {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

/** Returns the total user and system CPU time of all of the process's threads. */
export function readCpuTimeMs({ pid }: Daemon): number {
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  const afterName = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return (Number(afterName[11]) + Number(afterName[12])) * TICK_MS;
}
