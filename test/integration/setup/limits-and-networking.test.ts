/** A sandbox's resource limits, and whether it has a network during and after setup. */
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { runDocker } from "../../support/docker.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";

let berth: Installation;
beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

/** Returns the limits of the session's container, as `NANO_CPUS MEMORY MEMORY_AND_SWAP PIDS`. */
function getContainerLimits({ sandbox }: Session): Promise<string> {
  const format = "{{with .HostConfig}}{{.NanoCpus}} {{.Memory}} {{.MemorySwap}} {{.PidsLimit}}{{end}}";
  return runDocker(["inspect", "--format", format, `${sandbox?.id}`]);
}

describe("limits", () => {
  test.concurrent("applies config.limits to the container", async () => {
    const session = await berth.createReadySession({ config: { limits: { cpus: 0.5, memory: "128MiB", pids: 100 } } });
    expect(await getContainerLimits(session)).toBe(`500000000 ${2 ** 27} ${2 ** 27} 100`);
  });

  test.concurrent("applies default limits if config.limits is not set", async () => {
    const session = await berth.createReadySession({ config: {} });
    // The default of 2 CPUs is capped at the engine's CPU count.
    const nanoCpus = Math.min(2, Number(await runDocker(["info", "--format", "{{.NCPU}}"]))) * 1e9;
    expect(await getContainerLimits(session)).toBe(`${nanoCpus} ${2 ** 32} ${2 ** 32} 2048`);
  });

  test.concurrent("kills a timed-out step that has reached limits.pids", async () => {
    const command = "for _ in $(seq 200); do sleep 600 & done; wait";
    const session = await berth.createSessionAndWait(
      buildSessionRequest([{ command, timeout_seconds: 3 }], { limits: { pids: 64 } }),
    );
    expect(session.error).toMatchObject({
      code: "timed_out",
      output: expect.stringContaining("Resource temporarily unavailable"),
    });
    expect((await berth.exec(session, "pgrep -cfx 'sleep 600'")).stdout).toBe("0\n");
  });

  test.concurrent("kills a timed-out step that ignores SIGTERM", async () => {
    const session = await berth.createSessionAndWait(
      buildSessionRequest([{ command: "trap '' TERM; sleep 600", timeout_seconds: 1 }]),
    );
    expect(session.error).toMatchObject({ code: "timed_out", message: expect.stringContaining("after 1 s") });
    expect((await berth.exec(session, "pgrep -cfx 'sleep 600'")).stdout).toBe("0\n");
  });
});

describe("limits.memory", () => {
  const ALLOCATE_500_MB_COMMAND = "python3 -c 'b\"x\" * 500_000_000'";
  let session: Session;
  beforeAll(async () => {
    session = await berth.createSessionAndWait(
      buildSessionRequest([ALLOCATE_500_MB_COMMAND], { limits: { memory: "64MiB" } }),
    );
  });

  test("fails a step that exceeds it with out_of_memory", () => {
    expect(session.error).toMatchObject({ code: "out_of_memory", message: expect.stringContaining("limits.memory") });
  });

  test("sets oom_killed for a command that exceeds it", async () => {
    expect(await berth.exec(session, ALLOCATE_500_MB_COMMAND)).toMatchObject({ exit_code: 137, oom_killed: true });
  });

  test("does not set oom_killed for a later command that exits with 137", async () => {
    expect(await berth.exec(session, "exit 137")).toMatchObject({ exit_code: 137, oom_killed: false });
  });
});

describe("networking", () => {
  /** Requests the lab's web server by name and then by address, and prints one result line for each. */
  const PROBE_COMMAND = `curl -fso /dev/null --max-time 10 http://web.lab.test/ && echo reachable || echo unreachable
    curl -fso /dev/null --max-time 2 http://${LAB.hostAddress}/ && echo reachable || echo unreachable`;
  const REACHABLE = "reachable\nreachable\n";
  const UNREACHABLE = "unreachable\nunreachable\n";
  const NO_NETWORKING = { type: "none" };

  test.concurrent.each([
    ["allows egress by default", {}, REACHABLE, REACHABLE],
    ["applies config.networking only after setup", { networking: NO_NETWORKING }, REACHABLE, UNREACHABLE],
    ["applies config.setup_networking only during setup", { setup_networking: NO_NETWORKING }, UNREACHABLE, REACHABLE],
  ])("%s", async (_, config, expectedDuringSetup, expectedAfterSetup) => {
    const session = await berth.createReadySession(buildSessionRequest([PROBE_COMMAND], config));
    expect(await berth.getStepLog(session, "setup-0")).toBe(expectedDuringSetup);
    expect((await berth.exec(session, PROBE_COMMAND)).stdout).toBe(expectedAfterSetup);
  });

  test.concurrent("disconnects the sandbox of a failed session", async () => {
    const session = await berth.createSessionAndWait(buildSessionRequest(["false"]));
    expect((await berth.exec(session, PROBE_COMMAND)).stdout).toBe(UNREACHABLE);
  });
});
