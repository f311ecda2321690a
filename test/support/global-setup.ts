import { resolve } from "node:path";
import { runOrThrow } from "./processes.ts";
import { TemporalServer } from "./temporal.ts";

declare global {
  var sharedTemporalServer: TemporalServer | undefined;
}

/**
 * Gives every Node.js process of the tests a compile cache, which saves about a third of an installation's start-up.
 * A process writes the cache when it exits normally, but tests kill theirs, so this fills the cache first.
 */
async function prepareCompileCache(): Promise<void> {
  process.env.NODE_COMPILE_CACHE = resolve("node_modules/.cache/node-compile-cache");
  const source = 'import "./dist/api/server.js"; import "./dist/workers/worker.js";';
  await runOrThrow(process.execPath, ["--input-type=module", "--eval", source]);
}

/** Starts one Temporal server for all test files. They can share it because each installation has its own task queues. */
export default async function setUpIntegrationTests(): Promise<void> {
  if (!process.env.LAB_BUSYBOX_IMAGE)
    throw new Error('LAB_BUSYBOX_IMAGE is not set. Run npm test, or run eval "$(scripts/lab env)" first.');
  await prepareCompileCache();
  globalThis.sharedTemporalServer = await TemporalServer.create();
  process.env.TEMPORAL_ADDRESS = globalThis.sharedTemporalServer.address;
}
