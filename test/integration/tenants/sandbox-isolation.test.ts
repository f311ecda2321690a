/** What a sandbox can do to its host and to the other sandboxes on it. */
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { hasSetupEnded } from "../../../core/session/phases.ts";
import { MAX_STEP_LOG_BYTES } from "../../../store/sessions/step-logs.ts";
import { getErrorSummary } from "../../support/api-errors.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { runDocker } from "../../support/docker.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";

let berth: Installation;
let readySession: Session;

const getHostPath = (relativePath) => join(berth.hostDir, relativePath);

beforeAll(async () => {
  berth = await Installation.create();
  for (const path of ["default/nested", "acme", "default-suffix"]) mkdirSync(getHostPath(path), { recursive: true });
  berth.env.BERTH_ALLOWED_HOST_DIRS = `${getHostPath("default")},acme=${getHostPath("acme")}`;
  await Promise.all([berth.api.start(), berth.worker.start()]);
  readySession = await berth.createReadySession({ config: {} });
});
afterAll(() => berth.destroy());

async function deleteSessionAndWait(session) {
  await berth.call("DELETE", `sessions/${session.id}`);
  await waitUntil("the container is removed", async () => (await berth.listContainers(session)).length === 0);
}

describe("root in a sandbox", () => {
  const readProcessStatus = () => berth.runShell(readySession, "cat /proc/self/status");

  test.concurrent("has no dangerous capabilities", async () => {
    const boundingSet = BigInt(`0x${/^CapBnd:\t(\w+)$/m.exec(await readProcessStatus())?.[1]}`);
    const bits = { CHOWN: 0, DAC_READ_SEARCH: 2, NET_ADMIN: 12, NET_RAW: 13, SYS_PTRACE: 19, SYS_ADMIN: 21, MKNOD: 27 };
    const capabilities = Object.keys(bits).filter((name) => (boundingSet >> BigInt(bits[name])) & 1n);
    expect(capabilities).toEqual(["CHOWN"]);
  });

  test.concurrent("runs with no_new_privs and a seccomp filter", async () => {
    expect(await readProcessStatus()).toMatch(/^NoNewPrivs:\t1\nSeccomp:\t2$/m);
  });

  test.concurrent("can install packages with apt", async () => {
    const command = "(apt-get update && apt-get install -y lab-hello) >/dev/null && lab-hello";
    expect(await berth.runShell(readySession, command)).toBe("hello from apt");
  });

  test.concurrent("cannot give another user its privileges through a setuid program", async () => {
    const steps = [{ user: "0", command: "install -m 4755 /usr/bin/id /usr/local/bin/root-id" }];
    const session = await berth.createReadySession(buildSessionRequest(steps, { user: "1000" }));
    expect(await berth.runShell(session, "test -u /usr/local/bin/root-id && root-id -u")).toBe("1000");
  });
});

describe("a host directory", () => {
  let acmeUser: Installation;

  beforeAll(async () => {
    acmeUser = await withNewApiKey(berth, { tenant: "acme", owner: "ann" });
  });

  const buildMountRequest = (relativePath, access = "ro") => ({
    config: { image: LAB.busyboxImage },
    resources: [{ type: "directory", host_path: `${berth.hostDir}/${relativePath}`, mount_path: "/in", access }],
  });

  test.concurrent("is mounted for the tenant that BERTH_ALLOWED_HOST_DIRS assigns it to", async () => {
    expect(await acmeUser.createSessionAndWait(buildMountRequest("acme"))).toMatchObject({ phase: "ready" });
  });

  test.concurrent.each([
    ["default", "acme"],
    ["acme/../default", "acme"],
    ["acme", "default"],
    ["default-suffix", "default"],
  ])("at %s is rejected for tenant %s", async (relativePath, tenant) => {
    const caller = tenant === "acme" ? acmeUser : berth;
    expect(getErrorSummary(await caller.request("POST", "sessions", buildMountRequest(relativePath)))).toEqual([
      400,
      "resources[0].host_path",
      expect.stringContaining("BERTH_ALLOWED_HOST_DIRS"),
    ]);
  });

  test.concurrent("is not mounted through a symlink to another tenant's directory", async () => {
    symlinkSync(getHostPath("default"), getHostPath("acme/link"));
    const { error } = await acmeUser.createSessionAndWait(buildMountRequest("acme/link"));
    expect(error?.message).toContain("outside BERTH_ALLOWED_HOST_DIRS");
  });

  test.concurrent("is not mounted while another sandbox has write access to its parent", async () => {
    const writerSession = await berth.createReadySession(buildMountRequest("default", "rw"));
    const request = buildMountRequest("default/nested");
    expect((await berth.createSessionAndWait(request)).error?.message).toContain("another session can write to");
    await deleteSessionAndWait(writerSession);
    expect(await berth.createSessionAndWait(request)).toMatchObject({ phase: "ready" });
  });
});

/** Creates a session, and runs a command in `readySession` repeatedly until the new session's setup ends. */
async function probeDuringSetup(request) {
  let session = await berth.createSession(request);
  const probeResults = [];
  do {
    probeResults.push(await berth.exec(readySession, "echo alive | cat"));
    session = await berth.getSession(session, 0.2);
  } while (!hasSetupEnded(session.phase));
  return { session, probeResults };
}

type ProbedSetup = Awaited<ReturnType<typeof probeDuringSetup>>;

function expectProbesSucceeded({ probeResults }: ProbedSetup) {
  for (const result of probeResults) expect(result).toMatchObject({ exit_code: 0, stdout: "alive\n" });
}

describe("a step that prints 1 GB", () => {
  let setup: ProbedSetup;

  beforeAll(async () => {
    setup = await probeDuringSetup(buildSessionRequest(["head -c 1000000000 /dev/zero; echo the end"]));
  });

  test("does not disrupt another sandbox", () => expectProbesSucceeded(setup));

  test("succeeds with a truncated log", async () => {
    const log = await berth.getStepLog(setup.session, "setup-0");
    expect(setup.session.phase).toBe("ready");
    expect(log.slice(-8)).toBe("the end\n");
    expect(/\[berth: \d+ .*dropped\]/.test(log)).toBe(true);
  });

  test("stores about MAX_STEP_LOG_BYTES at most", () => {
    const statement = "select sum(length(bytes)) as size from logs where session_id = ?";
    const [{ size }] = berth.query(statement, setup.session.id);
    expect(size).toBeLessThan(MAX_STEP_LOG_BYTES * 1.1);
  });
});

describe("a step that is a fork bomb", () => {
  let setup: ProbedSetup;

  beforeAll(async () => {
    const step = { command: "bomb() { bomb | bomb & }; bomb; exec sleep 600", timeout_seconds: 3 };
    setup = await probeDuringSetup(buildSessionRequest([step], { limits: { pids: 128, cpus: 0.5 } }));
  });

  test("does not disrupt another sandbox", () => expectProbesSucceeded(setup));

  test("fails at the PID limit", async () => {
    expect(setup.session).toMatchObject({ phase: "failed", error: { step_id: "setup-0" } });
    expect(await berth.getStepLog(setup.session, "setup-0")).toContain("Resource temporarily unavailable");
  });

  test("does not prevent the removal of its container", () => deleteSessionAndWait(setup.session));
});

// These tests come last, because they replace the worker.
describe("BERTH_RUNTIME", () => {
  const SESSION_REQUEST = { config: { image: LAB.busyboxImage } };

  async function restartWorkerWithRuntime(runtime) {
    await berth.worker.stop("SIGTERM");
    berth.worker.env = { ...berth.env, BERTH_RUNTIME: runtime };
    await berth.worker.start();
  }

  test("selects the container runtime", async () => {
    const runtime = "io.containerd.runc.v2";
    expect(JSON.parse(await runDocker(["info", "--format", "{{json .Runtimes}}"]))).toHaveProperty([runtime]);
    await restartWorkerWithRuntime(runtime);
    const { sandbox } = await berth.createReadySession(SESSION_REQUEST);
    expect(await runDocker(["inspect", "--format", "{{.HostConfig.Runtime}}", sandbox.id])).toBe(runtime);
  });

  test("has no fallback if the runtime is not installed", async () => {
    await restartWorkerWithRuntime("absent");
    const { error } = await berth.createSessionAndWait(SESSION_REQUEST);
    expect(error).toMatchObject({ code: "container_failed", message: expect.stringContaining("absent") });
  });
});
