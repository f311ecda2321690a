import type { Berth, CreateSessionInput, Session } from "../../client/client.ts";
import { createValidationError } from "../../core/errors.ts";
import { connectWithRetry } from "../connect.ts";
import { DevContainerFile } from "../devcontainer/devcontainer-file.ts";
import { findDevContainerFile } from "../devcontainer/find.ts";
import { getEnvironmentByNameOrId } from "../environment-lookup.ts";
import { type JsonOption, printJson, printLine } from "../output/print.ts";
import { createProgressContext, type ProgressContext } from "../output/progress-context.ts";
import { followSession, reportSetupResult } from "../output/session-progress.ts";
import { resetStepsToPending } from "../output/step-list.ts";
import { PLACEHOLDER_ID, Uploader } from "../project/uploader.ts";
import type { SourceOptions } from "../spec/local-resources.ts";
import { isEnvironmentFile, type PreparedRequest, prepareSpecRequest } from "../spec/prepare-request.ts";
import { SpecFile } from "../spec/spec-file.ts";

type UpOptions = JsonOption & SourceOptions & { env?: string; detach?: boolean };

/** Completes a request with the information that only the server has. */
type RequestCompleter = (berth: Berth, progress: ProgressContext) => Promise<PreparedRequest>;

const EMPTY_REQUEST: PreparedRequest = {
  body: {},
  uploads: [],
  plan: [],
  notes: [],
  addErrorLocation: (error) => error,
};

async function addEnvironmentId(berth: Berth, request: PreparedRequest, nameOrId: string): Promise<PreparedRequest> {
  const { id } = await getEnvironmentByNameOrId(berth, nameOrId);
  return { ...request, body: { ...request.body, environment_id: id } };
}

/** Reads and validates the command's input without a server, so that an invalid file is reported before connecting. */
function validateLocalInput(path: string | undefined, options: UpOptions): RequestCompleter {
  const { env: environmentName } = options;
  if (environmentName && !path) return (berth) => addEnvironmentId(berth, EMPTY_REQUEST, environmentName);

  const devContainerPath = findDevContainerFile(path ?? ".");
  if (devContainerPath) {
    if (environmentName)
      throw createValidationError(
        "--env",
        "cannot be combined with a dev container, which has its own image and setup",
      );
    const devContainer = new DevContainerFile(devContainerPath, options);
    // Called only to validate the file.
    devContainer.prepareRequest();
    return (berth, progress) => devContainer.prepareRequestWithImage(berth, progress);
  }

  const file = new SpecFile(path ?? "");
  if (isEnvironmentFile(file)) {
    const cause = "is a field of an environment; a session has a title. For an environment, use berth env apply.";
    throw file.addErrorLocation(createValidationError("name", cause));
  }
  const overrides = environmentName ? { environment_id: PLACEHOLDER_ID } : {};
  const request = prepareSpecRequest(file, "session", options, overrides);
  return async (berth) => (environmentName ? addEnvironmentId(berth, request, environmentName) : request);
}

/**
 * Uploads the request's local files, creates the session, and deletes the uploads. The session retains their content.
 */
async function uploadAndCreateSession(
  berth: Berth,
  request: PreparedRequest,
  progress: ProgressContext,
): Promise<Session> {
  const createSession = (body: object) => berth.createSession(body as CreateSessionInput, { signal: progress.signal });
  const uploader = new Uploader(berth, progress);
  try {
    await uploader.uploadAll(request.uploads);
    return await createSession(request.body).catch((error) => {
      const fallbackBody = request.getFallbackBody?.(error);
      if (!fallbackBody) throw error;
      return createSession(fallbackBody);
    });
  } catch (error) {
    throw request.addErrorLocation(error);
  } finally {
    await uploader.deleteUploads();
  }
}

/** `berth up`: creates a session and, without `--detach`, displays its steps until its setup ends. */
export async function startSessionCommand(path: string | undefined, options: UpOptions): Promise<void> {
  const completeRequest = validateLocalInput(path, options);
  const berth = await connectWithRetry();
  // With `--detach`, as with `--json`, stdout contains only the result.
  const progress = createProgressContext({ json: options.json || options.detach });
  const request = await completeRequest(berth, progress);
  for (const note of request.notes) progress.screen.printLine(note);
  const session = await uploadAndCreateSession(berth, request, progress);
  const { id, steps } = session;
  if (options.detach) return options.json ? printJson(session) : printLine(id);
  progress.screen.printLine(`Starting ${id}`);
  await reportSetupResult(
    id,
    followSession(berth.sandbox(id), resetStepsToPending(steps), progress),
    progress,
    options,
  );
}
