import { runProcess } from "../../support/processes.ts";

test("Berth's requests and responses type-check against the Anthropic and OpenAI SDKs", async () => {
  const result = await runProcess("node_modules/.bin/tsc", ["-p", "test/fixtures/sdk-usage"]);
  expect(result).toMatchObject({ code: 0, stdout: "" });
});
