import type { z } from "zod";
import type { executeCodeSchema, ProcessRequest } from "../../../core/schemas/processes.ts";
import type { ExecResult } from "../../../core/schemas/responses/processes.ts";
import type { RouteContext } from "../../http/route.ts";
import { callWorker } from "../worker-client.ts";
import { assertCanRunCommand, requireUsableSession } from "./access.ts";
import { serializeExecResult } from "./output.ts";

/** Runs a command in the session's sandbox and waits for it to exit. */
export async function executeCommand(context: RouteContext, request: ProcessRequest): Promise<ExecResult> {
  const session = await requireUsableSession(context);
  await assertCanRunCommand(context, session, request);
  return serializeExecResult(await callWorker(context.store, session, "exec", { caller: context.caller, request }));
}

/** Runs source code. Python and Node.js code is passed on stdin, which keeps it out of the process list. */
export function executeCode(
  context: RouteContext,
  { language, code, ...options }: z.output<typeof executeCodeSchema>,
): Promise<ExecResult> {
  if (language === "shell") return executeCommand(context, { ...options, command: code });
  return executeCommand(context, {
    ...options,
    command: language === "python" ? "python3" : "node",
    args: ["-"],
    stdin: code,
  });
}
