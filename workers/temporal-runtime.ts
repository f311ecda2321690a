import { Runtime, type Logger as SdkLogger } from "@temporalio/worker";
import type { Logger } from "../platform/telemetry/logger.ts";

type LogMetadata = Record<string, unknown>;

/** The SDK warns about a worker without workflows, but a host's worker runs only activities by design. */
const NO_WORKFLOWS_WARNING = "No workflows registered";

/** A non-retryable failure is a session's error, not the worker's. The activity that records it also logs it. */
const isSessionFailure = (metadata?: LogMetadata) =>
  (metadata?.error as { nonRetryable?: boolean })?.nonRetryable === true;

/** Installs the Temporal runtime, with its logs forwarded to `log`. Call it once, before connecting to Temporal. */
export function installTemporalRuntime(log: Logger): void {
  const createLogMethod = (level: "debug" | "warn" | "error") => (message: string, metadata?: LogMetadata) => {
    const { taskToken: _, ...fields } = metadata ?? {};
    // A workflow's ID is its session's ID.
    if (fields.workflowId) fields.sessionId = fields.workflowId;
    const isExpected = isSessionFailure(metadata) || message.startsWith(NO_WORKFLOWS_WARNING);
    log[isExpected ? "debug" : level](fields, message);
  };
  const logMethods = {
    trace: createLogMethod("debug"),
    debug: createLogMethod("debug"),
    info: createLogMethod("debug"),
    warn: createLogMethod("warn"),
    error: createLogMethod("error"),
  };
  const logger: SdkLogger = {
    ...logMethods,
    log: (level, message, metadata) => logMethods[level.toLowerCase() as keyof typeof logMethods](message, metadata),
  };
  Runtime.install({
    logger,
    shutdownSignals: [],
    telemetryOptions: { logging: { filter: { core: "ERROR", other: "ERROR" }, forward: {} } },
  });
}
