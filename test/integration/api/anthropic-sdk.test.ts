import Anthropic from "@anthropic-ai/sdk";
import AnthropicV0 from "anthropic-sdk-0";
import {
  createAnalysisSession,
  createEnvironmentWithUnknownField,
} from "../../fixtures/sdk-usage/anthropic-requests.ts";
import { runDocExamples } from "../../support/doc-examples.ts";
import { Installation } from "../../support/installation.ts";
import { collectIds, matchSdkError } from "./sdk-helpers.ts";

let berth: Installation;

beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

test("the examples in docs/api.md print their documented output", async () => {
  const { actualOutput, expectedOutput } = await runDocExamples(berth, "docs/api.md");
  expect(expectedOutput).toContain("ready");
  expect(actualOutput).toBe(expectedOutput);
});

describe.each([
  ["1.x", Anthropic],
  ["0.135", AnthropicV0],
])("Anthropic's SDK %s", (_, Sdk) => {
  const SETUP_SCRIPT = "#!/bin/sh\npython3 -c 'import pandas' && echo imported > result\n";
  const createClient = (apiKey = berth.apiKey) => new Sdk({ baseURL: berth.url, apiKey, authToken: null });
  let beta: Anthropic["beta"];
  let fileId: string;
  let session: { id: string; environmentId: string };
  let finalSetupEvent: object;

  /** Streams a session's events, and returns the one that reports the result of its setup. */
  async function waitForFinalSetupEvent(sessionId) {
    for await (const event of await beta.sessions.events.stream(sessionId)) {
      if (event.type === "session.status_idle" || event.type === "session.error") return event;
    }
    throw new Error(`The event stream of ${sessionId} ended before its setup`);
  }

  beforeAll(async () => {
    const client = createClient();
    beta = client.beta;
    fileId = (await beta.files.upload({ file: new File([SETUP_SCRIPT], "setup.sh") })).id;
    session = await createAnalysisSession(client, { id: fileId });
    finalSetupEvent = await waitForFinalSetupEvent(session.id);
  });

  test.concurrent("provisions a session with packages, a file and setup commands", async () => {
    expect(finalSetupEvent).toMatchObject({ type: "session.status_idle" });
    expect(await beta.sessions.retrieve(session.id)).toMatchObject({ status: "idle", phase: "ready" });
    expect(await berth.runShell(session, "test -s started.txt && cat result")).toBe("imported");
  });

  test.concurrent("downloads a file", async () => {
    expect(await (await beta.files.download(fileId)).text()).toBe(SETUP_SCRIPT);
  });

  test.concurrent("paginates lists automatically", async () => {
    const lastEventId = (await berth.listEvents(session)).at(-1).id;
    expect(await collectIds(beta.files.list({ limit: 1 }))).toContain(fileId);
    expect(await collectIds(beta.environments.list({ limit: 1 }))).toContain(session.environmentId);
    expect(await collectIds(beta.sessions.list({ limit: 1, statuses: ["idle"] }))).toContain(session.id);
    expect(await collectIds(beta.sessions.events.list(session.id, { limit: 5 }))).toContain(lastEventId);
  });

  test.concurrent("receives a setup failure from a stream that it opens afterwards", async () => {
    const { id } = await berth.createSessionAndWait({ config: { setup_commands: ["exit 7"] } });
    expect(await waitForFinalSetupEvent(id)).toMatchObject({ type: "session.error", error: { exit_code: 7 } });
  });

  test.concurrent("throws AuthenticationError for an invalid key", async () => {
    await expect(createClient("made-up-key").beta.sessions.list()).rejects.toBeInstanceOf(Sdk.AuthenticationError);
  });

  test.concurrent("throws NotFoundError for an unknown ID", async () => {
    await expect(beta.sessions.retrieve("sesn_absent")).rejects.toBeInstanceOf(Sdk.NotFoundError);
  });

  test.concurrent("throws an error that names an unknown field", async () => {
    const request = createEnvironmentWithUnknownField(createClient());
    await expect(request).rejects.toMatchObject(matchSdkError(400, "config.setup_command"));
  });

  // Not concurrent, so it runs after the tests that use these objects.
  test("deletes a session, an environment and a file", async () => {
    expect((await beta.sessions.delete(session.id)).type).toBe("session_deleted");
    expect((await beta.environments.delete(session.environmentId)).type).toBe("environment_deleted");
    expect((await beta.files.delete(fileId)).type).toBe("file_deleted");
  });
});
