/**
 * After a deploy, Temporal replays running workflows on the new code, so every saved history must replay on this build.
 * test/support/record-histories.ts records additional histories.
 */
import { readdirSync, readFileSync } from "node:fs";
import { DefaultLogger, Runtime, Worker } from "@temporalio/worker";

const HISTORY_DIRECTORY = "test/fixtures/histories";

const readHistory = (filename: string) => readFileSync(`${HISTORY_DIRECTORY}/${filename}`, "utf8");
const replayHistory = (historyJson: string) =>
  Worker.runReplayHistory({ workflowBundle: { codePath: "dist/workflows.js" } }, JSON.parse(historyJson));

beforeAll(() => {
  Runtime.install({ logger: new DefaultLogger("ERROR", () => {}), telemetryOptions: { logging: { forward: {} } } });
});

test.each(readdirSync(HISTORY_DIRECTORY))("replays the saved history %s", async (filename) => {
  await expect(replayHistory(readHistory(filename))).resolves.toBeUndefined();
});

test("rejects a history with a different activity type as nondeterministic", async () => {
  const modifiedHistory = readHistory("success-1.json").replace('"resolveImage"', '"unknownActivity"');
  await expect(replayHistory(modifiedHistory)).rejects.toThrow(/nondeterminism/i);
});
