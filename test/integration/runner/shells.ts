import { execFileSync } from "node:child_process";
import { LAB } from "../../support/lab.ts";

/** The shells that a sandbox's image can have as `/bin/sh`. */
export const SHELLS = [
  { name: "dash", image: LAB.image, program: "dash" },
  { name: "bash", image: LAB.image, program: "bash" },
  { name: "busybox", image: LAB.busyboxImage, program: "sh" },
];

/** Runs `scriptLines` with the shell in a new container, and returns its stdout. */
export function runInShell({ image, program }: (typeof SHELLS)[number], scriptLines: string[]): Buffer {
  const input = scriptLines.join("\n");
  return execFileSync("docker", ["run", "--rm", "-i", "--network", "none", image, program], { input });
}
