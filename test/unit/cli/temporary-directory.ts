import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Creates a directory that is removed after the calling file's tests. */
export function createTemporaryDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), "berth-cli-"));
  afterAll(() => rmSync(directory, { recursive: true }));
  return directory;
}
