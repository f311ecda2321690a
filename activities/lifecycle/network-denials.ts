import { SecretMasker } from "../../core/masking/secret-masker.ts";
import { getProcessDetails, listProcesses } from "../../store/sandboxes/processes.ts";
import { findSandbox } from "../../store/sandboxes/sandboxes.ts";
import { recordDenials } from "../../store/sessions/network-denials.ts";
import { findSession } from "../../store/sessions/queries.ts";
import { readSpec } from "../../store/sessions/specs.ts";
import type { SessionRow } from "../../store/sessions/transaction.ts";
import type { Store } from "../../store/store.ts";
import type { HostContext } from "../host-context.ts";

/**
 * Creates a masker for the session's credentials in lower case. A quoting mistake can make curl resolve a token as a
 * hostname, which the gateway reports in lower case.
 */
async function createHostnameMasker(store: Store, session: SessionRow): Promise<SecretMasker> {
  const { credentials } = await readSpec(store, session);
  const processes = await listProcesses(store, session.id);
  const secrets = [...credentials, ...processes.flatMap((row) => getProcessDetails(store, session, row).secrets)];
  return new SecretMasker(secrets.map((secret) => secret.toLowerCase()));
}

/** Fetches the connections that the gateway has denied, and records them as events of their sessions. */
export function collectNetworkDenials({ store, provider }: HostContext): Promise<void> {
  return provider.collectDenials(async (reports) => {
    const now = Date.now();
    for (const [sandboxId, sandboxReports] of Map.groupBy(reports, (report) => report.sandboxId)) {
      const sandbox = await findSandbox(store, sandboxId);
      const session = sandbox && (await findSession(store, sandbox.session_id));
      if (!session) continue;
      const masker = await createHostnameMasker(store, session);
      const denials = sandboxReports.map(({ host, port, reason, ageMs }) => ({
        host: masker.maskChunk(host, { last: true }).text,
        port,
        reason,
        at: Math.round(now - ageMs),
      }));
      await recordDenials(store, session.id, denials);
    }
  });
}
