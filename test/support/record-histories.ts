/**
 * Records the workflow history of each scenario that has no file in test/fixtures/histories yet. Run it in the lab:
 * `node test/support/record-histories.ts`. It never overwrites a history, because a recorded history represents
 * workflows that are still running in existing installations.
 */
import { existsSync, writeFileSync } from "node:fs";
import type { Session } from "../../core/schemas/responses/sessions.ts";
import { Installation } from "./installation.ts";
import { LAB } from "./lab.ts";
import { buildSessionRequest } from "./session-requests.ts";
import { TemporalServer } from "./temporal.ts";
import { waitUntil } from "./wait.ts";
import { fetchWorkflowHistories } from "./workflow-histories.ts";

/** History fields that identify the recording machine. Replay does not read them. */
const MACHINE_SPECIFIC_FIELDS = ["identity", "stackTrace", "normalName"];

const buildBusyboxRequest = (...setupCommands: string[]) =>
  buildSessionRequest(setupCommands, { image: LAB.busyboxImage });

const SCENARIOS: Record<string, (berth: Installation) => Promise<Session>> = {
  success: (berth) => berth.createReadySession(buildBusyboxRequest("true", "sleep 2", "true")),

  async "failure-then-retry"(berth) {
    const failOnceCommand = "[ -e /tmp/tried ] || { touch /tmp/tried; exit 7; }";
    const session = await berth.createSessionAndWait(buildBusyboxRequest(failOnceCommand));
    await berth.call("POST", `sessions/${session.id}/resolve`, { action: "retry" });
    return berth.waitForPhase(session, "ready");
  },

  async "delete-mid-step"(berth) {
    const session = await berth.createSession(buildBusyboxRequest("echo started; sleep 600"));
    await waitUntil("step setup-0 has printed output", () => berth.getStepLog(session, "setup-0"));
    return session;
  },

  async expiry(berth) {
    const session = await berth.createReadySession({ ...buildBusyboxRequest(), ttl_seconds: 5 });
    return berth.waitForPhase(session, "terminated");
  },

  async queued(berth) {
    const blockingSession = await berth.createReadySession(buildBusyboxRequest());
    const session = await berth.createSession(buildBusyboxRequest());
    await waitUntil("the session has a queued_reason", async () => (await berth.getSession(session)).queued_reason);
    await berth.call("DELETE", `sessions/${blockingSession.id}`);
    return berth.waitForPhase(session, "ready");
  },
};

/** A `JSON.stringify` replacer. A sticky task queue's name contains the host name, so it is replaced too. */
function omitMachineSpecificFields(key: string, value: unknown): unknown {
  if (key === "taskQueue" && JSON.stringify(value).includes("STICKY"))
    return Object.assign({}, value, { name: "sticky" });
  return MACHINE_SPECIFIC_FIELDS.includes(key) ? undefined : value;
}

const getHistoryPath = (scenario: string, runNumber: number) => `test/fixtures/histories/${scenario}-${runNumber}.json`;

const server = await TemporalServer.create();
const berth = await Installation.start({ TEMPORAL_ADDRESS: server.address, BERTH_MAX_SANDBOXES: "1" });
try {
  for (const [scenario, runScenario] of Object.entries(SCENARIOS)) {
    if (existsSync(getHistoryPath(scenario, 1))) continue;
    const { id } = await runScenario(berth);
    await berth.call("DELETE", `sessions/${id}`);
    const histories = await waitUntil(`workflow ${id} has completed`, async () => {
      const current = await fetchWorkflowHistories(id, server.address);
      return JSON.stringify(current).includes("WORKFLOW_EXECUTION_COMPLETED") && current;
    });
    for (const [index, history] of histories.entries()) {
      writeFileSync(getHistoryPath(scenario, index + 1), `${JSON.stringify(history, omitMachineSpecificFields)}\n`);
    }
    console.log(`Recorded scenario ${scenario}`);
  }
} finally {
  await berth.destroy();
  await server.destroy();
}
