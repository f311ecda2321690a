/** The gateway container: its privileges, its recovery from crashes, and isolation between its clients. */
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { runDocker } from "../../support/docker.ts";
import { Installation } from "../../support/installation.ts";
import { waitUntil } from "../../support/wait.ts";
import {
  buildLimitedNetworking,
  EgressFixture,
  findGatewayContainer,
  getCommandOutput,
  runCurl,
  UNRESTRICTED_NETWORKING,
  waitForDenialEvent,
} from "./helpers.ts";

let fixture: EgressFixture;
let berth: Installation;
beforeAll(async () => {
  fixture = await EgressFixture.start();
  berth = fixture.berth;
});
afterAll(() => fixture.destroy());

/**
 * Returns the PID and `/proc/PID/status` of the filter process. The gateway shares the host's PID namespace, so the
 * cgroup distinguishes its filter from those of other gateways.
 */
async function getFilterProcess(): Promise<{ pid: string; status: string }> {
  const script = `for process in /proc/[0-9]*; do
    grep -qsz '^filter$' $process/cmdline && cmp -s $process/cgroup /proc/self/cgroup && cat $process/status; done; true`;
  const status = await runDocker(["exec", await findGatewayContainer(berth), "sh", "-c", script]);
  const pid = /^Pid:\s(\d+)$/m.exec(status)?.[1];
  if (!pid) throw new Error("The gateway has no filter process");
  return { pid, status };
}

describe("the filter process", () => {
  let status: string;
  beforeAll(async () => {
    await fixture.createLimitedSession("a.test");
    ({ status } = await getFilterProcess());
  });

  test("does not run as root", () => {
    expect(status).toMatch(/^Uid:(\t[1-9]\d*){4}$/m);
  });

  test.each(["CapPrm", "CapEff", "CapAmb"])("has no capabilities in %s", (capabilitySet) => {
    expect(status).toMatch(new RegExp(`^${capabilitySet}:\t0+$`, "m"));
  });

  test("cannot gain privileges", () => {
    expect(status).toMatch(/^NoNewPrivs:\t1$/m);
  });
});

describe("when the gateway is killed", () => {
  /** Less than the 30 s after which a worker disconnects from an unresponsive gateway. */
  const RECOVERY_TIMEOUT_MS = 25_000;

  let limitedSession: Session;
  let unrestrictedSession: Session;
  let outputsDuringOutage: string[];
  let hostATrafficDuringOutage: unknown[];

  beforeAll(async () => {
    const { hostA, hostB } = fixture;
    [limitedSession, unrestrictedSession] = await Promise.all([
      fixture.createLimitedSession("a.test"),
      fixture.createUnrestrictedSession(),
    ]);
    await hostB.call("takeTraffic");
    // Requests the denied host continuously, to detect any interval in which the policy is not enforced.
    await berth.runShell(
      limitedSession,
      `while :; do curl -sk -m 1 https://${hostB.address} http://b.test; sleep 0.05; done >/dev/null &`,
    );

    // Suspend the worker, so that it cannot restart the gateway during the requests.
    berth.worker.sendSignal("SIGSTOP");
    try {
      await runDocker(["kill", await findGatewayContainer(berth)]);
      await hostA.call("takeTraffic");
      const command = `curl -s -m 2 -H 'Host: a.test' ${hostA.address}; true`;
      outputsDuringOutage = await Promise.all(
        [limitedSession, unrestrictedSession].map(({ sandbox }) =>
          runDocker(["exec", sandbox?.id ?? "", "sh", "-c", command]),
        ),
      );
      hostATrafficDuringOutage = await hostA.call("takeTraffic");
    } finally {
      berth.worker.sendSignal("SIGCONT");
    }

    await waitUntil(
      "a.test is reachable again",
      async () => (await runCurl(berth, limitedSession, "https://a.test")) === "A",
      RECOVERY_TIMEOUT_MS,
    );
  });
  afterAll(() => berth.call("DELETE", `sessions/${limitedSession.id}`));

  test("blocks all egress until the gateway restarts", () => {
    expect(outputsDuringOutage).toEqual(["", ""]);
    expect(hostATrafficDuringOutage).toEqual([]);
  });

  test("restores a limited policy", async () => {
    expect(await runCurl(berth, limitedSession, "https://other.test")).toBe("");
    await waitForDenialEvent(berth, limitedSession, { host: "other.test", port: null, reason: "not_allowed" });
  });

  // This must precede the next test, which sends a request to host B.
  test("forwards nothing to a denied host during the restart", async () => {
    expect(await fixture.hostB.call("takeTraffic")).toEqual([]);
  });

  test("restores an unrestricted policy", async () => {
    const body = await waitUntil("b.test responds", () => runCurl(berth, unrestrictedSession, "https://b.test"));
    expect(body).toBe("B");
  });

  test("keeps the session ready", async () => {
    expect((await berth.getSession(limitedSession)).phase).toBe("ready");
  });
});

test("keeps a connection open when the worker is killed", async () => {
  const session = await fixture.createLimitedSession("a.test");
  await berth.runShell(
    session,
    "curl -sNk https://a.test/drip >/tmp/download & until [ -s /tmp/download ]; do sleep 0.05; done",
  );
  await berth.worker.stop();
  await berth.worker.start();
  const waitForDataCommand =
    'size=$(wc -c </tmp/download); while [ "$(wc -c </tmp/download)" = $size ]; do sleep 0.05; done';
  expect(await berth.exec(session, waitForDataCommand, { timeout_seconds: 20 })).toMatchObject({ exit_code: 0 });
});

test("recreates a stopped gateway from the image that BERTH_GATEWAY_IMAGE now refers to", async () => {
  const image = `berth-test-gateway-${process.pid}:1`;
  await runDocker(["tag", process.env.BERTH_GATEWAY_IMAGE ?? "", image]);
  const installation = await Installation.start({ BERTH_GATEWAY_IMAGE: image });
  try {
    await installation.createReadySession({ config: {} });
    const oldGatewayId = await findGatewayContainer(installation);
    const containerId = await runDocker(["create", image, "true"]);
    const newImageId = await runDocker(["commit", containerId, image]);
    await runDocker(["rm", containerId]);
    await runDocker(["kill", oldGatewayId]);
    await installation.createReadySession({ config: {} });
    const newGatewayId = await findGatewayContainer(installation);
    expect(await runDocker(["inspect", "--format", "{{.Image}}", newGatewayId])).toBe(newImageId);
  } finally {
    await installation.destroy();
    await runDocker(["rmi", "--force", image]);
  }
});

describe("with two installations on one engine", () => {
  let otherBerth: Installation;
  let session: Session;
  let otherSession: Session;

  beforeAll(async () => {
    otherBerth = await Installation.start({
      BERTH_GATEWAY_DNS: fixture.resolver.address,
      BERTH_ALLOWED_PRIVATE_HOSTS: fixture.hostB.address,
    });
    [session, otherSession] = await Promise.all([
      fixture.createLimitedSession("a.test"),
      otherBerth.createReadySession({ config: { networking: UNRESTRICTED_NETWORKING } }),
    ]);
  });
  afterAll(async () => {
    if (otherBerth.api.isRunning) await otherBerth.destroy();
  });

  test("enforces each installation's own policies", async () => {
    expect(await runCurl(berth, session, "https://a.test https://b.test")).toBe("A");
    expect(await runCurl(otherBerth, otherSession, "https://a.test https://b.test")).toBe("B");
  });

  test("keeps one installation's gateway when the other is removed", async () => {
    await otherBerth.destroy();
    expect(await runCurl(berth, session, "https://a.test")).toBe("A");
  });
});

describe("keeps serving other sandboxes", () => {
  test("when a policy allows a port that the filter is using as a source port", async () => {
    const { hostA } = fixture;
    const connectedSession = await fixture.createLimitedSession("a.test", "a.test:2525");
    await hostA.call("takeTraffic");
    await berth.runShell(connectedSession, "exec 3<>/dev/tcp/a.test/2525; read -r <&3; sleep 600 &");
    const [connection] = await hostA.call("takeTraffic");
    const conflictingSession = await berth.createSession({
      config: { networking: buildLimitedNetworking("a.test", `a.test:${connection?.sourcePort}`) },
    });
    try {
      expect((await berth.getSession(conflictingSession, 20)).phase).toBe("ready");
      expect(await runCurl(berth, await fixture.createLimitedSession("a.test"), "https://a.test")).toBe("A");
    } finally {
      await Promise.all([conflictingSession, connectedSession].map(({ id }) => berth.call("DELETE", `sessions/${id}`)));
    }
  });

  test("when a sandbox sends malformed requests and host names at the length limit", async () => {
    const [senderSession, otherSession] = await Promise.all([
      fixture.createLimitedSession("a.test"),
      fixture.createLimitedSession("a.test"),
    ]);
    const { pid } = await getFilterProcess();
    const malformedCommands = ["tcp/a.test/80", "tcp/a.test/443", "udp/a.test/53"].map(
      (target) => `for size in 1 100 400 70000; do yes $'\\x16\\x03\\xff' | head -c $size >/dev/${target}; done`,
    );
    const longNameCommands = [61, 62, 63]
      .map((lastLabelLength) => [63, 63, 63, lastLabelLength].map((length) => "x".repeat(length)).join("."))
      .map((name) => `curl -s -H 'Host: ${name}' a.test`);
    await getCommandOutput(berth, senderSession, [...malformedCommands, ...longNameCommands].join("\n"));

    expect(await runCurl(berth, otherSession, "https://a.test https://b.test")).toBe("A");
    await waitForDenialEvent(berth, otherSession, { host: "b.test", port: null, reason: "not_allowed" });
    expect((await getFilterProcess()).pid).toBe(pid);
  });
});
