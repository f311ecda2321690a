/** Adds files to a sandbox after its setup. */
import { Readable } from "node:stream";
import { createValidationError } from "../../core/errors.ts";
import { findFiles, openFileStream } from "../../store/resources/files.ts";
import type { SessionRow } from "../../store/sessions/transaction.ts";
import type { RouteContext } from "../http/route.ts";
import { requireUsableSession } from "./agent/access.ts";
import { writeSandboxFile } from "./agent/files.ts";
import { requireSession, waitUntilSetupEnds } from "./sessions.ts";

/** Shorter than the SDKs' request timeout (10 minutes) and Node.js's response headers timeout (5 minutes). */
const SETUP_TIMEOUT_SECONDS = 240;

/**
 * Waits for setup to end, and returns the session if its sandbox is usable. Code that is written for the vendors' APIs
 * adds files immediately after it creates a session.
 */
export async function waitForUsableSession(context: RouteContext): Promise<SessionRow> {
  await waitUntilSetupEnds(context, await requireSession(context), SETUP_TIMEOUT_SECONDS);
  return requireUsableSession(context);
}

/** Writes the uploaded file `file_id`, or else the base64 `data`, to `target` in the session's sandbox. */
export async function writeFileResource(
  context: RouteContext,
  { file_id: fileId, data }: { file_id?: string | null; data?: string | null },
  target: { path: string; mode?: number },
) {
  const { store, caller, log } = context;
  if (fileId == null) return writeSandboxFile(context, target, Readable.from([Buffer.from(data ?? "", "base64")]));
  const [file] = await findFiles(store, caller.tenant, [fileId]);
  if (!file) throw createValidationError("file_id", `there is no file ${fileId}`);
  // The generator opens the blob on its first read, so a request that is rejected earlier leaks no stream.
  const chunks = (async function* () {
    yield* openFileStream(store, file);
  })();
  const content = Readable.from(chunks).on("error", (err) => log.warn({ err, fileId }, "a file stream failed"));
  return writeSandboxFile(context, target, content);
}
