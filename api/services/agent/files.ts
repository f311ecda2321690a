import { IncomingMessage } from "node:http";
import type { Readable } from "node:stream";
import { createValidationError } from "../../../core/errors.ts";
import type { FileEntry, FileWrittenResponse } from "../../../core/schemas/responses/files.ts";
import type { RouteContext } from "../../http/route.ts";
import { callWorker, openWorkerStream, readWorkerJson } from "../worker-client.ts";
import { assertCanAccessPath, requireUsableSession } from "./access.ts";

/** Returns the session if the caller may use it and its command policy allows `path`. */
async function requireSessionForPath(context: RouteContext, path: string, isTar = false) {
  const session = await requireUsableSession(context);
  await assertCanAccessPath(context, session, path, isTar);
  return session;
}

/** Lists the entries of the directory at `path`. */
export async function listSandboxFiles(context: RouteContext, path: string): Promise<FileEntry[]> {
  return callWorker(context.store, await requireSessionForPath(context, path), "listFiles", { path });
}

/** Streams the file at `path` or, with `isTar`, a tar archive of the directory at `path`. */
export async function readSandboxFile(context: RouteContext, path: string, isTar = false): Promise<Readable> {
  const session = await requireSessionForPath(context, path, isTar);
  return (await openWorkerStream(context.store, session, "readFile", { path, isTar })).response;
}

/** Writes `body` to the file at `path` or, with `isTar`, extracts it into the directory at `path`. */
export async function writeSandboxFile(
  context: RouteContext,
  { path, mode, isTar = false }: { path: string; mode?: number | undefined; isTar?: boolean },
  body: Readable,
): Promise<FileWrittenResponse> {
  // Forwarding Content-Length avoids chunked transfer encoding between the API and the worker.
  const contentLength = body instanceof IncomingMessage && body.headers["content-length"];
  const headers = contentLength ? { "content-length": contentLength } : {};
  if (!isTar && path.endsWith("/")) throw createValidationError("path", "ends with /, so it is not a regular file");
  const session = await requireSessionForPath(context, path, isTar);
  return readWorkerJson(
    await openWorkerStream(context.store, session, "writeFile", { path, mode, isTar }, { body, headers }),
  );
}
