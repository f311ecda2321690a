/** Shell commands that block until the test releases them. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Installation } from "./installation.ts";

/** Builds a shell command that blocks until `path` exists in the sandbox. */
export const buildWaitForFileCommand = (path: string) => `until [ -e ${path} ]; do sleep 0.05; done`;

/** Creates a gate whose `waitCommand` blocks until the test calls `open`. The session must mount `berth.hostMount`. */
export function createGate(berth: Installation, name: string) {
  return {
    waitCommand: buildWaitForFileCommand(`/host/${name}`),
    open: () => writeFileSync(join(berth.hostDir, name), ""),
  };
}
