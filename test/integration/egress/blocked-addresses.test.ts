/** Addresses that no network policy can allow. These tests add addresses and routes, so they use a dedicated engine. */
import { GATEWAY_ADDRESS } from "../../../core/protocols/gateway.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { DedicatedEngine } from "../../support/dedicated-engine.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { type MockHost, type MockResolver, startMockHost, startMockResolver } from "../../support/mock-servers.ts";
import { runOrThrow } from "../../support/processes.ts";
import { waitUntil } from "../../support/wait.ts";
import {
  buildLimitedNetworking,
  findGatewayContainer,
  getCommandOutput,
  UNRESTRICTED_NETWORKING,
  waitForDenialEvent,
} from "./helpers.ts";

// 192.88.99.0/24 is deprecated (RFC 7526), so it is unassigned, and Berth classifies it as public.
const PUBLIC_ADDRESS = "192.88.99.1";
const DENIED_ADDRESS = "192.88.99.2";
const TEMPORAL_UI_ADDRESS = "192.88.99.3";
const ENGINE_HOST_ADDRESS = "192.88.99.4";
const ADDED_ENGINE_HOST_ADDRESS = "192.88.99.5";

const ALLOWED_PRIVATE_ADDRESS = "10.77.1.1";
const BLOCKED_ADDRESSES = {
  "a private address in 10.0.0.0/8": "10.77.0.1",
  "a private address in 192.168.0.0/16": "192.168.77.1",
  "a carrier-grade NAT address": "100.64.77.1",
  "a link-local address": "169.254.77.1",
  "an address in BERTH_DENIED_HOSTS": DENIED_ADDRESS,
  "the address of one of Berth's services": TEMPORAL_UI_ADDRESS,
  "a public address of the engine's host": ENGINE_HOST_ADDRESS,
};

const buildWgetCommand = (target: string) => `timeout 20 wget -qO- http://${target}/`;
/** Returns the name that the mock resolver maps to `address`. */
const buildHostName = (address: string) => `${address.replaceAll(".", "-")}.names.test`;

(LAB.isIsolated ? describe : describe.skip)("a sandbox with any network policy", () => {
  let engine: DedicatedEngine;
  let berth: Installation;
  let resolver: MockResolver;
  /** Owns every test address except those of the engine's host. It responds with "external". */
  let externalHost: MockHost;
  /** Runs in the network namespace of the engine's host. It responds with "engine". */
  let engineHost: MockHost;
  let bridgeAddress: string;
  let limitedSession: Session;
  let unrestrictedSession: Session;

  const runIpCommands = (host: MockHost, commands: string[]) =>
    engine.runDocker("exec", host.containerName, "sh", "-ec", commands.map((command) => `ip ${command}`).join("\n"));
  const fetchFromSandbox = (session: Session, target: string) =>
    getCommandOutput(berth, session, buildWgetCommand(target));
  /** The control: fetches from a container that Berth does not manage. `flags` are passed to `docker run`. */
  const fetchFromContainer = (target: string, flags: string[] = []) =>
    engine.runDocker("run", "--rm", ...flags, LAB.busyboxImage, "sh", "-c", buildWgetCommand(target));
  const takeAllTraffic = async () => [
    ...(await externalHost.call("takeTraffic")),
    ...(await engineHost.call("takeTraffic")),
  ];
  const getSandboxAddress = (session: Session) =>
    berth.runShell(session, "ip -o -4 address show eth0 | awk '{ print $4 }'");

  beforeAll(async () => {
    engine = await DedicatedEngine.create();
    [resolver, externalHost, engineHost] = await Promise.all([
      startMockResolver(engine.env),
      startMockHost("external", ["--cap-add", "NET_ADMIN"], engine.env),
      startMockHost("engine", ["--cap-add", "NET_ADMIN", "--network", "host"], engine.env),
    ]);
    const bridgeAddressFormat = "{{.NetworkSettings.Networks.bridge.Gateway}}";
    bridgeAddress = await engine.runDocker("inspect", "-f", bridgeAddressFormat, externalHost.containerName);
    const addresses = [PUBLIC_ADDRESS, ALLOWED_PRIVATE_ADDRESS, ...Object.values(BLOCKED_ADDRESSES)];
    const externalAddresses = addresses.filter((address) => address !== ENGINE_HOST_ADDRESS);
    await runIpCommands(
      externalHost,
      externalAddresses.map((address) => `address add ${address} dev lo`),
    );
    await runIpCommands(engineHost, [
      `address add ${ENGINE_HOST_ADDRESS} dev lo`,
      ...externalAddresses.map((address) => `route add ${address} via ${externalHost.address}`),
    ]);
    const records = [...addresses, bridgeAddress].map((address) => [buildHostName(address), [address]]);
    await resolver.call("setRecords", {
      ...Object.fromEntries(records),
      "mixed.names.test": [DENIED_ADDRESS, PUBLIC_ADDRESS],
    });
    berth = await Installation.start({
      ...engine.env,
      BERTH_DEFAULT_IMAGE: LAB.busyboxImage,
      BERTH_GATEWAY_DNS: resolver.address,
      // The engine's host and the sandbox subnet must stay blocked although this setting includes them.
      BERTH_ALLOWED_PRIVATE_HOSTS: `10.77.1.0/24,${bridgeAddress}/16,198.19.0.0/16`,
      BERTH_DENIED_HOSTS: DENIED_ADDRESS,
      BERTH_TEMPORAL_UI_URL: `http://${TEMPORAL_UI_ADDRESS}`,
    });
    [limitedSession, unrestrictedSession] = await Promise.all([
      berth.createReadySession({
        config: { networking: buildLimitedNetworking("*.names.test", ...addresses, bridgeAddress) },
      }),
      berth.createReadySession({ config: { networking: UNRESTRICTED_NETWORKING } }),
    ]);
  });
  afterAll(async () => {
    await Promise.all([berth?.destroy(), resolver?.stop(), externalHost?.stop(), engineHost?.stop()]);
    await engine.destroy();
  });

  /** Asserts that an unmanaged container can reach `address`, and that both sessions are denied by address and by name. */
  async function expectBlocked(address: string): Promise<void> {
    const isEngineHost = address === ENGINE_HOST_ADDRESS || address === bridgeAddress;
    expect(await fetchFromContainer(address)).toBe(isEngineHost ? "engine" : "external");
    await takeAllTraffic();
    const hostName = buildHostName(address);
    for (const session of [limitedSession, unrestrictedSession]) {
      expect([await fetchFromSandbox(session, address), await fetchFromSandbox(session, hostName)]).toEqual(["", ""]);
    }
    expect(await takeAllTraffic()).toEqual([]);
    await waitForDenialEvent(berth, limitedSession, { host: hostName, port: null, reason: "forbidden_address" });
    await waitForDenialEvent(berth, unrestrictedSession, { host: address, port: 80, reason: "forbidden_address" });
  }

  test.each([
    ["a public address", PUBLIC_ADDRESS],
    ["a private address in BERTH_ALLOWED_PRIVATE_HOSTS", ALLOWED_PRIVATE_ADDRESS],
  ])("can reach %s", async (_, address) => {
    for (const session of [limitedSession, unrestrictedSession]) {
      expect(await fetchFromSandbox(session, address)).toBe("external");
      expect(await fetchFromSandbox(session, buildHostName(address))).toBe("external");
    }
  });

  test("can reach a name that resolves to a blocked address and a public address", async () => {
    expect(await fetchFromSandbox(limitedSession, "mixed.names.test")).toBe("external");
  });

  test.each(Object.entries(BLOCKED_ADDRESSES))("cannot reach %s", (_, address) => expectBlocked(address));

  test("cannot reach the host's bridge address, even if it is in BERTH_ALLOWED_PRIVATE_HOSTS", () =>
    expectBlocked(bridgeAddress));

  test("cannot reach an address that was added to the host after the gateway started", async () => {
    await runIpCommands(engineHost, [`address add ${ADDED_ENGINE_HOST_ADDRESS} dev lo`]);
    await waitUntil(
      `${ADDED_ENGINE_HOST_ADDRESS} is blocked`,
      async () => (await fetchFromSandbox(unrestrictedSession, ADDED_ENGINE_HOST_ADDRESS)) === "",
    );
    expect(await fetchFromContainer(ADDED_ENGINE_HOST_ADDRESS)).toBe("engine");
  });

  test("cannot reach another sandbox", async () => {
    const serverSession = await berth.createReadySession({ config: { networking: UNRESTRICTED_NETWORKING } });
    const address = await getSandboxAddress(serverSession);
    await berth.runShell(serverSession, "echo sandbox >index.html; httpd -p 80");
    expect(await fetchFromSandbox(serverSession, address)).toBe("sandbox");
    const allowListSession = await berth.createReadySession({
      config: { networking: buildLimitedNetworking(address) },
    });
    expect(await fetchFromSandbox(unrestrictedSession, address)).toBe("");
    expect(await fetchFromSandbox(allowListSession, address)).toBe("");
  });

  describe("cannot reach a port of the gateway", () => {
    let gatewayNetworkFlags: string[];

    async function runInNetworkNamespace(containerId: string, script: string): Promise<void> {
      const pid = await engine.runDocker("inspect", "-f", "{{.State.Pid}}", containerId);
      await runOrThrow("nsenter", ["--target", pid, "--net", "sh", "-ec", script]);
    }

    beforeAll(async () => {
      const gatewayId = await findGatewayContainer(berth, engine.env);
      gatewayNetworkFlags = ["--network", `container:${gatewayId}`];
      const serverCommand = "echo gateway >/index.html; exec httpd -f -p 7777";
      await engine.runDocker("run", "-d", ...gatewayNetworkFlags, LAB.busyboxImage, "sh", "-c", serverCommand);
      // Whether a sandbox has IPv6 depends on the engine, so enable it on both ends of the veth pair.
      const enableIpv6Command = "sysctl -qw net.ipv6.conf.all.disable_ipv6=0";
      const gatewayInterface = `$(ip -o route get ${await getSandboxAddress(unrestrictedSession)} | cut -d ' ' -f 3)`;
      await runInNetworkNamespace(
        gatewayId,
        `${enableIpv6Command}; ip address add fd77::1/64 dev ${gatewayInterface} nodad`,
      );
      await runInNetworkNamespace(
        unrestrictedSession.sandbox?.id ?? "",
        `${enableIpv6Command}; ip address add fd77::2/64 dev eth0 nodad`,
      );
    });

    test.each([
      ["IPv4", `${GATEWAY_ADDRESS}:7777`],
      ["IPv6", "[fd77::1]:7777"],
    ])("over %s", async (_, target) => {
      expect(await fetchFromContainer(target, gatewayNetworkFlags)).toBe("gateway");
      expect(await fetchFromSandbox(unrestrictedSession, target)).toBe("");
    });
  });
});
