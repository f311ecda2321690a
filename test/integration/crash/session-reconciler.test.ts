import { Installation } from "../../support/installation.ts";
import { findFreePort } from "../../support/ports.ts";
import { runTemporalCli } from "../../support/temporal.ts";
import { waitUntil } from "../../support/wait.ts";
import { buildBusyboxRequest, CommandGate, createSessionInMidStep, waitForContainerRemoval } from "./helpers.ts";

let berth: Installation;
beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

test.concurrent.each(["terminate", "cancel", "delete"])(
  "terminates a session after `temporal workflow %s`",
  async (subcommand) => {
    const [{ session: initializingSession }, readySession] = await Promise.all([
      createSessionInMidStep(berth),
      berth.createReadySession(buildBusyboxRequest(berth, [])),
    ]);
    for (const { id } of [initializingSession, readySession]) await runTemporalCli(["workflow", subcommand, "-w", id]);
    for (const session of [initializingSession, readySession]) {
      expect((await berth.waitForPhase(session, "terminated")).termination_reason).toBe("workflow_closed");
      await waitForContainerRemoval(berth, session);
    }
  },
);

test("runs a session once when the API could not start its workflow", async () => {
  await berth.api.stop();
  berth.api.env = { ...berth.env, TEMPORAL_ADDRESS: `127.0.0.1:${await findFreePort()}` };
  await berth.api.start();
  const gate = new CommandGate(berth);
  await berth.createReadySession(buildBusyboxRequest(berth, [gate.recordStartCommand]));
  await waitUntil("the API logs its failure to start the workflow", () =>
    berth.api.output.includes("Temporal is unavailable"),
  );
  expect(gate.startCount).toBe(1);
});
