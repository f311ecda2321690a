/** Loads the shell scripts, and encodes data for them. */
import { readFileSync } from "node:fs";
import { getAssetPath } from "../platform/assets.ts";

/** Encodes `bytes` as a `printf` format string that prints exactly those bytes. */
export function encodePrintfFormat(bytes: Buffer): string {
  return bytes
    .toString("latin1")
    .replace(/^-|[^ -$&(-[\]-~]/g, (char) => `\\${char.charCodeAt(0).toString(8).padStart(3, "0")}`);
}

const scriptsByName = new Map<string, string>();

/** Returns the text of `sandbox/scripts/<name>.sh`, which is read once. */
export function loadShellScript(name: string): string {
  return scriptsByName.getOrInsertComputed(name, () =>
    readFileSync(getAssetPath(`sandbox/scripts/${name}.sh`), "utf8"),
  );
}
