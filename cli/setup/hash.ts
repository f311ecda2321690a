import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "./paths.ts";

/** Returns the first 16 hexadecimal digits of the SHA-256 of `text`. */
export const hashText = (text: string): string => hash("sha256", text).slice(0, 16);

/** Hashes the names and contents of files. `paths` are relative to the package root. */
export function hashFiles(paths: string[]): string {
  return hashText(paths.map((path) => `${hash("sha256", readFileSync(join(PACKAGE_ROOT, path)))} ${path}\n`).join(""));
}
