/** `berth ls`, `berth get` and `berth rm`. */
import { LIVE_PHASES, PHASES } from "../../core/session/phases.ts";
import { createApiClient } from "../connect.ts";
import { reportCommandError } from "../errors.ts";
import { formatTable } from "../output/format.ts";
import { type JsonOption, printJson, printLine } from "../output/print.ts";
import { formatCacheLines, formatSessionSummary, formatStepTable } from "../output/session-format.ts";

export async function listSessionsCommand({ all, json }: JsonOption & { all?: boolean }): Promise<void> {
  const sessions = await Array.fromAsync(createApiClient().listSessions(all ? PHASES : LIVE_PHASES));
  if (json) return printJson(sessions);
  const rows = sessions.map(({ id, phase, created_at, sandbox, title }) => [
    id,
    phase,
    created_at,
    sandbox?.host ?? "",
    title ?? "",
  ]);
  printLine(formatTable([["SESSION", "PHASE", "CREATED", "HOST", "TITLE"], ...rows]));
}

export async function getSessionCommand(sessionId: string, { json }: JsonOption): Promise<void> {
  const session = await createApiClient().sandbox(sessionId).get();
  if (json) return printJson(session);
  const cacheLines = formatCacheLines(session.cache, session.sandbox?.warm ?? false);
  printLine([formatStepTable(session.steps), "", ...cacheLines, formatSessionSummary(session)].join("\n"));
}

/** Terminates each session. After an error, continues with the next session. */
export async function removeSessionsCommand(sessionIds: string[], { json }: JsonOption): Promise<void> {
  const berth = createApiClient();
  const removedSessions: { id: string }[] = [];
  for (const id of sessionIds) {
    try {
      await berth.sandbox(id).delete();
      removedSessions.push({ id });
      if (!json) printLine(id);
    } catch (error) {
      reportCommandError(error, json);
    }
  }
  if (json) printJson(removedSessions);
}
