/**
 * A rolling upgrade from the latest release ("old") to this checkout ("new"). The `describe` blocks are the stages of
 * one upgrade, so they run in order, on the state that the release created at the start.
 */
import { getSharedTaskQueue } from "../../../core/protocols/workflow.ts";
import { AgentClient } from "../../support/agent-client.ts";
import { buildCredentialEnv } from "../../support/credentials.ts";
import { listDockerObjects, runDocker } from "../../support/docker.ts";
import type { Installation } from "../../support/installation.ts";
import { prepareRelease } from "../../support/release-build.ts";
import { runTemporalCli } from "../../support/temporal.ts";
import { waitUntil } from "../../support/wait.ts";
import { type Cluster, createCluster } from "./cluster.ts";
import {
  buildMountedRequest,
  buildRecordCommand,
  CACHED_REQUEST,
  createMidStepSession,
  createReleaseState,
  type ReleaseState,
  SECRET_VALUE,
} from "./release-state.ts";

const RELEASE_BUILD_TIMEOUT_MS = 600_000;

let releaseCliPath: string;

beforeAll(async () => {
  releaseCliPath = await prepareRelease();
}, RELEASE_BUILD_TIMEOUT_MS);

/** Creates a session with three steps through `api`, waits until it is ready, and returns the steps that ran. */
async function runThreeSteps(api: Installation, name: string): Promise<string[]> {
  const steps = ["1", "2", "3"].map((label) => buildRecordCommand(name, label));
  await api.createReadySession(buildMountedRequest(api, steps));
  return api.readHostLines(name);
}

describe("an installation of the released version", () => {
  let cluster: Cluster;
  let berth: Installation;
  let oldBerth: Installation;
  let state: ReleaseState;

  beforeAll(async () => {
    cluster = await createCluster(releaseCliPath);
    ({ berth, oldBerth } = cluster);
    await cluster.runOnly("oldApi", "oldWorker");
    state = await createReleaseState(oldBerth);
  });

  afterAll(() => berth?.destroy());

  const listInstallationObjects = (command: string[], role: string) =>
    listDockerObjects([...command, "-f", `label=berth.installation=${berth.id}`, "-f", `label=berth.role=${role}`]);

  /** Returns those of `hosts` from which the ready session can download a page. */
  async function filterReachableHosts(...hosts: string[]): Promise<string[]> {
    const script = `for host in ${hosts.join(" ")}; do timeout 5 wget -qO /dev/null http://$host/ && echo $host; done; true`;
    return (await berth.runShell(state.readySession, script)).split("\n").filter(Boolean);
  }

  describe("with both APIs and the old worker", () => {
    beforeAll(() => cluster.runOnly("oldApi", "newApi", "oldWorker"));

    test("the new API returns the same session as the old API", async () => {
      expect(await berth.getSession(state.failed.session)).toEqual(await oldBerth.getSession(state.failed.session));
    });

    test("the old worker sets up a session that the new API created", async () => {
      expect(await runThreeSteps(berth, "new-api")).toEqual(["1", "2", "3"]);
    });

    test("the old worker runs a command for the new API", async () => {
      expect(await berth.runShell(state.readySession, "echo hello")).toBe("hello");
    });
  });

  describe("with both APIs and both workers", () => {
    beforeAll(() => cluster.runOnly("oldApi", "newApi", "oldWorker", "newWorker"));

    test("concurrent sessions from both APIs run each step once", async () => {
      const apis = [oldBerth, berth, oldBerth, berth];
      const records = await Promise.all(apis.map((api, index) => runThreeSteps(api, `both-${index}`)));
      expect(records).toEqual(apis.map(() => ["1", "2", "3"]));
    });

    test("a create that is sent to both APIs with one idempotency key makes one session", async () => {
      const sendCreate = (api: Installation) =>
        api.request("POST", "sessions?wait=60", { config: {} }, { "idempotency-key": "once" });
      const [first, second] = [await sendCreate(oldBerth), await sendCreate(berth)];
      expect(second).toMatchObject({ status: 200, body: { id: first.body.id } });
    });
  });

  describe("with both APIs and the new worker", () => {
    beforeAll(() => cluster.runOnly("oldApi", "newApi", "newWorker"));

    test("the new worker sets up a session that the old API created", async () => {
      expect(await runThreeSteps(oldBerth, "old-api")).toEqual(["1", "2", "3"]);
    });

    test("the new worker runs a command for the old API", async () => {
      expect(await oldBerth.runShell(state.readySession, "echo hello")).toBe("hello");
    });

    test("the old worker finishes a step that the new worker started", async () => {
      const { session, open } = await createMidStepSession(berth, "rollback");
      await cluster.runOnly("oldApi", "newApi", "oldWorker");
      open();
      await berth.waitForPhase(session, "ready");
      expect(berth.readHostLines("rollback")).toEqual(["first", "second"]);
    });
  });

  describe("with only the new API and worker", () => {
    let agent: AgentClient;

    beforeAll(async () => {
      await cluster.runOnly("newApi", "newWorker");
      agent = new AgentClient(berth, state.readySession.id);
    });

    test("a ready session is still ready, in the same sandbox", async () => {
      const { phase, sandbox, steps } = state.readySession;
      expect(await berth.getSession(state.readySession)).toMatchObject({ phase, sandbox, steps });
    });

    test("a ready session's step did not run again", () => {
      expect(berth.readHostLines("ready")).toEqual(["step"]);
    });

    test("a service was not restarted", () => {
      expect(berth.readHostLines("service")).toEqual(["started"]);
    });

    test("a command gets a variable that a step exported", async () => {
      expect(await agent.runShell("echo $EXPORTED")).toBe("by-release");
    });

    test("a session token is accepted", async () => {
      const agentWithToken = new AgentClient(berth, state.readySession.id, state.token);
      expect(await agentWithToken.call("POST", "exec", { command: "echo hello" })).toMatchObject({ stdout: "hello\n" });
    });

    describe("a session that was in mid-step", () => {
      beforeAll(async () => {
        state.midStep.open();
        await berth.waitForPhase(state.midStep.session, "ready");
      });

      test("finishes without running a step twice", () => {
        expect(berth.readHostLines("mid-step")).toEqual(["first", "second"]);
      });

      test("has each line of the step's log once", async () => {
        expect(await berth.getStepLog(state.midStep.session, "setup-0")).toBe("before\nafter\n");
      });
    });

    test("a failed session can be retried from its failed step", async () => {
      state.failed.fixFailure();
      await berth.call("POST", `sessions/${state.failed.session.id}/resolve`, { action: "retry" });
      await berth.waitForPhase(state.failed.session, "ready");
      expect(berth.readHostLines("failed")).toEqual(["first", "second", "second", "third"]);
    });

    describe("a running process", () => {
      beforeAll(async () => {
        state.process.open();
        await agent.waitForOutput(state.process.id, "after");
      });

      test("was not started again", () => {
        expect(berth.readHostLines("process")).toEqual(["started"]);
      });

      test("keeps its earlier output", async () => {
        expect(await agent.getProcessOutput(state.process.id)).toMatchObject({ stdout: "before\nafter\n" });
      });

      test("continues its output from a cursor that the old API returned", async () => {
        const { id, cursor } = state.process;
        expect(await agent.getProcessOutput(id, { cursor })).toMatchObject({ state: "running", stdout: "after\n" });
      });

      test("can be killed", async () => {
        const countSleepProcesses = () => agent.runShell("ps -o args | grep -cx 'sleep 3600' || true");
        expect(await countSleepProcesses()).toBe("1");
        const killed = await agent.call("POST", `processes/${state.process.id}/kill`);
        expect(killed).toMatchObject({ state: "exited", exit_code: 143 });
        expect(await countSleepProcesses()).toBe("0");
      });
    });

    test("a new session takes the pooled sandbox", async () => {
      const { sandbox } = await berth.createReadySession({ environment_id: state.pool.environmentId });
      expect(sandbox).toMatchObject({ warm: true, id: state.pool.containerId });
    });

    test("a new session starts from the cached stage", async () => {
      const session = await berth.createReadySession(CACHED_REQUEST);
      expect(session.cache).toMatchObject({ status: "hit" });
      expect(await berth.runShell(session, "cat /build-id")).toBe(state.cachedBuildId);
    });

    test("a new session gets the vault's credential", async () => {
      const config = buildCredentialEnv(state.credential);
      await berth.createReadySession(buildMountedRequest(berth, [buildRecordCommand("credential", "$TOKEN")], config));
      expect(berth.readHostLines("credential")).toEqual([SECRET_VALUE]);
    });

    test("an existing session still has its credential", async () => {
      await agent.runShell(buildRecordCommand("existing-credential", "$TOKEN"));
      expect(berth.readHostLines("existing-credential")).toEqual([SECRET_VALUE]);
    });

    test("a network policy is still enforced", async () => {
      expect(await filterReachableHosts("allowed.lab.test", "other.lab.test")).toEqual(["allowed.lab.test"]);
    });

    test("a network policy can be changed", async () => {
      await agent.call("POST", "networking", { type: "limited", allowed_hosts: ["other.lab.test"] });
      expect(await filterReachableHosts("allowed.lab.test", "other.lab.test")).toEqual(["other.lab.test"]);
    });

    test("a new gateway enforces the policy of an existing sandbox", async () => {
      await runDocker(["rm", "-f", ...(await listInstallationObjects(["ps", "-q"], "gateway"))]);
      await waitUntil("the sandbox has a network", async () => (await filterReachableHosts("other.lab.test")).length);
      expect(await filterReachableHosts("allowed.lab.test", "other.lab.test")).toEqual(["other.lab.test"]);
    });

    describe("deleting every session and the pool", () => {
      async function countRunningWorkflows(): Promise<number> {
        const query = `TaskQueue = '${getSharedTaskQueue(berth.id)}' AND ExecutionStatus = 'Running'`;
        const { count = 0 } = JSON.parse(await runTemporalCli(["workflow", "count", "-q", query, "-o", "json"]));
        return Number(count);
      }
      const countSandboxes = async () => (await listInstallationObjects(["ps", "-aq"], "sandbox")).length;
      let countsBefore: { workflows: number; sandboxes: number };

      beforeAll(async () => {
        countsBefore = { workflows: await countRunningWorkflows(), sandboxes: await countSandboxes() };
        await berth.call("DELETE", `environments/${state.pool.environmentId}`);
        const { data: sessions } = await berth.call("GET", "sessions?limit=100");
        await Promise.all(sessions.map(({ id }: { id: string }) => berth.call("DELETE", `sessions/${id}`)));
      });

      test("leaves no sandbox container", async () => {
        expect(countsBefore.sandboxes).toBeGreaterThan(0);
        await waitUntil("no sandbox container exists", async () => (await countSandboxes()) === 0);
      });

      test("leaves no running workflow", async () => {
        expect(countsBefore.workflows).toBeGreaterThan(0);
        await waitUntil("no workflow is running", async () => (await countRunningWorkflows()) === 0);
      });
    });
  });
});
