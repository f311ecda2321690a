import type Anthropic from "@anthropic-ai/sdk";
import { agentResponseSchema } from "../../../core/schemas/responses/agents.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { Installation } from "../../support/installation.ts";
import { collectIds, createAnthropicClient, matchSdkError } from "./sdk-helpers.ts";

const tools = [{ type: "agent_toolset_20260401" }];

let berth: Installation;
let beta: Anthropic["beta"];
let environment_id: string;

// No worker is started, so sessions stay queued.
beforeAll(async () => {
  berth = await Installation.create();
  await berth.api.start();
  beta = createAnthropicClient(berth);
  environment_id = (await beta.environments.create({ name: "test" })).id;
});
afterAll(() => berth.destroy());

const createAgent = ({ agents } = beta) =>
  agents.create({ name: "coder", model: "any-model", system: "First.", tools });
const createSession = (agent) => beta.sessions.create({ agent, environment_id });

describe("after an agent is updated", () => {
  let firstVersion: Anthropic.Beta.BetaManagedAgentsAgent;
  let secondVersion: Anthropic.Beta.BetaManagedAgentsAgent;
  let earlierSession: Anthropic.Beta.BetaManagedAgentsSession;
  let laterSession: Anthropic.Beta.BetaManagedAgentsSession;
  let agent_id: string;

  beforeAll(async () => {
    firstVersion = await createAgent();
    agent_id = firstVersion.id;
    earlierSession = await createSession(agent_id);
    secondVersion = await beta.agents.update(agent_id, { version: 1, system: null, name: "renamed" });
    laterSession = await createSession(agent_id);
  });

  test("the new version keeps the omitted fields", () => {
    const expectedFields = { version: 2, system: null, model: { id: "any-model" }, tools };
    expect(agentResponseSchema.parse(secondVersion)).toMatchObject(expectedFields);
  });

  test("the previous version can be retrieved", async () => {
    expect(await beta.agents.retrieve(agent_id, { version: 1 })).toEqual(firstVersion);
  });

  test("both versions are listed", async () => {
    expect(await collectIds(beta.agents.versions.list(agent_id, { limit: 1 }))).toHaveLength(2);
  });

  test("an update of the previous version is rejected", async () => {
    const request = beta.agents.update(agent_id, { version: 1, name: "stale" });
    await expect(request).rejects.toMatchObject(matchSdkError(409, "latest is 2"));
  });

  test("an existing session keeps its version", async () => {
    const { agent } = await beta.sessions.retrieve(earlierSession.id);
    expect(agent).toMatchObject({ version: 1, name: "coder", system: "First." });
  });

  test("a new session gets the latest version", () => {
    expect(laterSession.agent).toMatchObject({ version: 2, name: "renamed" });
  });

  test("a session with an unknown version is rejected", async () => {
    const request = createSession({ type: "agent", id: agent_id, version: 3 });
    await expect(request).rejects.toMatchObject(matchSdkError(400, "agent.version"));
  });

  test("sessions can be filtered by agent_id and agent_version", async () => {
    await createSession("other-agent");
    expect(await collectIds(beta.sessions.list({ agent_id }))).toEqual([laterSession.id, earlierSession.id]);
    expect(await collectIds(beta.sessions.list({ agent_id, agent_version: 1 }))).toEqual([earlierSession.id]);
  });
});

test("sessions can be filtered by an agent label with special characters", async () => {
  const { id, agent } = await createSession('a "plain" läbel 🦀');
  expect(await collectIds(beta.sessions.list({ agent_id: agent.id }))).toEqual([id]);
});

describe("an archived agent", () => {
  test("cannot be used for a new session", async () => {
    const { id } = await createAgent();
    await beta.agents.archive(id);
    await expect(createSession(id)).rejects.toMatchObject(matchSdkError(400, "archived"));
  });

  test("is listed only with include_archived", async () => {
    const client = createAnthropicClient(await withNewApiKey(berth, { tenant: "empty", owner: "ann" }));
    const { id } = await createAgent(client);
    await client.agents.archive(id);
    expect(await collectIds(client.agents.list())).toEqual([]);
    expect(await collectIds(client.agents.list({ include_archived: true }))).toEqual([id]);
  });
});
