import type { Sandbox } from "../../client/client.ts";
import { createValidationError } from "../../core/errors.ts";
import { createApiClient } from "../connect.ts";
import { type JsonOption, printLine, stripControlCharacters, writeWithBackpressure } from "../output/print.ts";

type LogOptions = JsonOption & { follow?: boolean };

/** Prints one step's log. With `--json`, each chunk is one line, so that a followed log can be parsed incrementally. */
async function printStepLog(sandbox: Sandbox, step: string, { follow, json }: LogOptions): Promise<void> {
  const log = await sandbox.streamLog(step, { follow });
  for await (const chunk of json ? log.setEncoding("utf8") : log) {
    if (json) printLine(JSON.stringify({ step, text: chunk }));
    else await writeWithBackpressure(process.stdout, chunk);
  }
}

/** `berth logs`: prints the log of `step`, which is a step ID or name, or the logs of all steps. */
export async function printLogsCommand(
  sessionId: string,
  step: string | undefined,
  options: LogOptions,
): Promise<void> {
  const sandbox = createApiClient().sandbox(sessionId);
  if (step) return printStepLog(sandbox, step, options);
  if (options.follow) throw createValidationError("--follow", "requires a step");
  for (const { id, name } of (await sandbox.get()).steps) {
    if (!options.json) printLine(`==> ${stripControlCharacters(name)}`);
    await printStepLog(sandbox, id, options);
  }
}
