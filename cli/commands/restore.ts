import { createApiClient } from "../connect.ts";
import { type JsonOption, printJson, printLine } from "../output/print.ts";

/** `berth finish-restore`: terminates the sessions that are not ready, and all builds and pooled sandboxes. */
export async function finishRestoreCommand({ json }: JsonOption): Promise<void> {
  const result = await createApiClient().finishRestore();
  if (json) printJson(result);
  else printLine(`Sessions, builds and pooled sandboxes terminated: ${result.ended}. The workers can start now.`);
}
