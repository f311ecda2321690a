/** `berth env apply`, `berth env ls` and `berth env rm`. */
import type { Berth, CreateEnvironmentInput, Environment } from "../../client/client.ts";
import { createApiClient } from "../connect.ts";
import { findEnvironmentByName, getEnvironmentByNameOrId } from "../environment-lookup.ts";
import { getErrorCode, reportCommandError } from "../errors.ts";
import { createInterruptSignal } from "../interrupt.ts";
import { formatTable } from "../output/format.ts";
import { type JsonOption, printJson, printLine } from "../output/print.ts";
import { Screen } from "../output/screen.ts";
import { Uploader } from "../project/uploader.ts";
import type { SourceOptions } from "../spec/local-resources.ts";
import { prepareSpecRequest } from "../spec/prepare-request.ts";
import { SpecFile } from "../spec/spec-file.ts";

/** The filename prefix of the files that `env apply` uploads. No other file is ever deleted with an environment. */
const UPLOAD_FILENAME_PREFIX = "berth-env-apply.";

function listFileIds(environment: Environment | undefined): Set<string> {
  const resources = environment?.config.resources ?? [];
  return new Set(resources.flatMap((resource) => (resource.type === "file" && resource.file_id) || []));
}

/** Deletes the files that `env apply` uploaded for `previous`, unless `current` still uses them. Ignores errors. */
async function deleteUnusedUploads(berth: Berth, previous?: Environment, current?: Environment): Promise<void> {
  for (const fileId of listFileIds(previous).difference(listFileIds(current))) {
    const file = await berth.getFile(fileId).catch(() => undefined);
    if (file?.filename.startsWith(UPLOAD_FILENAME_PREFIX)) await berth.deleteFile(fileId).catch(() => {});
  }
}

/**
 * Creates an environment from a file, or replaces the one with the same name. Prints only its ID to stdout, for
 * scripts.
 */
export async function applyEnvironmentCommand(path: string, options: JsonOption & SourceOptions): Promise<void> {
  const request = prepareSpecRequest(new SpecFile(path), "environment", options);
  // `prepareSpecRequest` has validated it.
  const body = request.body as CreateEnvironmentInput;
  const berth = createApiClient();
  const screen = new Screen(process.stderr);
  const uploader = new Uploader(berth, { screen, signal: createInterruptSignal() }, UPLOAD_FILENAME_PREFIX);
  const previous = await findEnvironmentByName(berth, body.name);
  for (const note of request.notes) screen.printLine(note);
  let environment: Environment;
  try {
    await uploader.uploadAll(request.uploads);
    environment = await (previous ? berth.replaceEnvironment(previous.id, body) : berth.createEnvironment(body));
  } catch (error) {
    // Without a response, the environment may have been stored, and then it needs its files.
    if (getErrorCode(error) !== "unreachable") await uploader.deleteUploads();
    throw request.addErrorLocation(error);
  }
  await deleteUnusedUploads(berth, previous, environment);
  screen.printLine(`${previous ? "Updated" : "Created"} ${environment.name}`);
  if (options.json) printJson(environment);
  else printLine(environment.id);
}

/** Lists the environments, each with the state of its pool. */
export async function listEnvironmentsCommand({ json }: JsonOption): Promise<void> {
  const berth = createApiClient();
  const environments = await Array.fromAsync(berth.listEnvironments());
  if (json) return printJson(environments);
  const rows = [["ENVIRONMENT", "NAME", "IMAGE", "POOL", "UPDATED"]];
  for (const { id, name, config, updated_at } of environments) {
    const pool = config.pool ? await berth.getPool(id) : undefined;
    const poolState = pool ? `${pool.ready}/${pool.size}${pool.error ? ", failing" : ""}` : "";
    rows.push([id, name, config.image ?? "", poolState, updated_at]);
  }
  printLine(formatTable(rows));
}

/** Deletes each environment and its uploads. After an error, continues with the next environment. */
export async function removeEnvironmentsCommand(namesOrIds: string[], { json }: JsonOption): Promise<void> {
  const berth = createApiClient();
  const removedEnvironments: { id: string; name: string }[] = [];
  for (const nameOrId of namesOrIds) {
    try {
      const environment = await getEnvironmentByNameOrId(berth, nameOrId);
      await berth.deleteEnvironment(environment.id);
      await deleteUnusedUploads(berth, environment);
      removedEnvironments.push({ id: environment.id, name: environment.name });
      if (!json) printLine(environment.id);
    } catch (error) {
      reportCommandError(error, json);
    }
  }
  if (json) printJson(removedEnvironments);
}
