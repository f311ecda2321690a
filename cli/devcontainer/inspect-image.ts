import { type Berth, SessionNotReady } from "../../client/client.ts";
import type { SessionImage } from "../../core/schemas/responses/sessions.ts";
import { formatDuration } from "../output/format.ts";
import type { ProgressContext } from "../output/progress-context.ts";
import { reportQueuedReason } from "../output/session-progress.ts";

/** Ends the temporary session if this process is killed before it can do so. */
const IDLE_TIMEOUT_SECONDS = 60;

/**
 * Returns an image's user, environment and `devcontainer.metadata` label. Only an engine can read them, so this starts
 * a temporary session with networking disabled.
 */
export async function inspectImage(
  berth: Berth,
  image: string | null | undefined,
  { screen, signal }: ProgressContext,
): Promise<SessionImage> {
  const noNetwork = { type: "none" } as const;
  const config = { image, user: "0", networking: noNetwork, setup_networking: noNetwork };
  const body = { title: "read an image's settings", config, idle_timeout_seconds: IDLE_TIMEOUT_SECONDS };
  await using sandbox = berth.sandbox((await berth.createSession(body, { signal })).id);
  const startedAtMs = Date.now();
  try {
    if (!screen.isInteractive) screen.printLine(`Reading the settings of ${image}`);
    reportQueuedReason(sandbox, { screen, signal }).catch(() => {});
    await screen.withLiveLines(
      () => [`▶ Reading the settings of ${image} (${formatDuration(Date.now() - startedAtMs)})`],
      () => sandbox.ready({ signal }),
    );
    return await sandbox.image();
  } catch (error) {
    // The message omits the session ID, because the session is about to be terminated.
    throw error instanceof SessionNotReady ? new Error(error.session.error?.message ?? error.message) : error;
  }
}
