/** Code that the `exec` and process RPCs share. */

import pRetry from "p-retry";
import {
  assertSecretsWithinLimit,
  createCredentialResolver,
  listCredentialIds,
  resolveCredentialEnv,
} from "../../core/config/credentials.ts";
import { ApiError, DisconnectedError, getErrorMessage } from "../../core/errors.ts";
import { PROCESS_EXPORT_NAME } from "../../core/exec/env-files.ts";
import type { CommandRpcInput, EncodedOutput } from "../../core/protocols/worker.ts";
import { sleepUnlessAborted } from "../../platform/async/timers.ts";
import type { OutputTail } from "../../sandbox/runner/output-tail.ts";
import type { LaunchOptions, Run } from "../../sandbox/runner/run.ts";
import { decryptCredentials } from "../../store/resources/vaults.ts";
import type { Workspace } from "./workspace.ts";

const MAX_RECONNECTS = 20;
const RECONNECT_DELAY_INCREMENT_MS = 100;

/**
 * Creates a run for the request's command, and resolves its launch options, without starting it.
 * `secrets` holds the values of the request's `credential_env`, which must be masked in the output.
 */
export async function prepareCommand(workspace: Workspace, { caller, request }: CommandRpcInput) {
  const { command, args, credential_env: credentialReferences } = request;
  const credentialResolver = createCredentialResolver(
    await decryptCredentials(workspace.host.store, caller, listCredentialIds(credentialReferences)),
  );
  const credentialEnv = resolveCredentialEnv(credentialResolver, credentialReferences, "credential_env");
  const secrets = Object.values(credentialEnv);
  assertSecretsWithinLimit(secrets, "credential_env");

  const context = workspace.buildContext({ cwd: request.cwd, env: { ...request.env, ...credentialEnv } });
  const shell = await workspace.getShell();
  const [run, env] = await Promise.all([
    shell.createRun(args ? "" : command, Buffer.from(request.stdin ?? "")),
    shell.buildEnvironment(context, PROCESS_EXPORT_NAME),
  ]);
  const launchOptions: LaunchOptions = {
    shell: args ? "none" : "plain",
    args: args ? [command, ...args] : [],
    cwd: shell.resolvePath(context.cwd),
    env,
    timeoutSeconds: request.timeout_seconds ?? null,
    splitStreams: true,
    retainedBytes: request.output_limit,
  };
  return { run, launchOptions, secrets, user: context.user };
}

/**
 * Calls `action` with the run named `runName`, and calls it again on a new channel if the channel disconnects.
 * `action` may start the command, so every failure is reported as `outcome_unknown`.
 */
export async function runWithReconnect<Result>(
  workspace: Workspace,
  runName: string,
  signal: AbortSignal,
  action: (run: Run) => Promise<Result>,
): Promise<Result> {
  try {
    return await pRetry(async () => action((await workspace.getShell()).getRun(runName)), {
      retries: MAX_RECONNECTS,
      // p-retry has no linear backoff, so `shouldRetry` applies the delay.
      minTimeout: 0,
      async shouldRetry({ error, retriesConsumed }) {
        if (!(error instanceof DisconnectedError) || signal.aborted) return false;
        await sleepUnlessAborted(retriesConsumed * RECONNECT_DELAY_INCREMENT_MS, signal);
        return true;
      },
    });
  } catch (error) {
    const cause = signal.aborted ? "its worker is shutting down" : getErrorMessage(error);
    throw new ApiError("outcome_unknown", `The command may have run, but ${cause}.`);
  }
}

/** Encodes output for an RPC response. `cursor` holds the offsets at which the next read continues. */
export function encodeCommandOutput(stdout: OutputTail, stderr: OutputTail): EncodedOutput {
  return {
    stdout: stdout.bytes.toString("base64"),
    stderr: stderr.bytes.toString("base64"),
    truncated: stdout.truncated || stderr.truncated,
    cursor: `${stdout.offset}.${stderr.offset}`,
  };
}
