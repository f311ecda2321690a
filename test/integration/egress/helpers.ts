import type { NetworkDenial } from "../../../core/network/policy.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { runDocker } from "../../support/docker.ts";
import { Installation } from "../../support/installation.ts";
import { type MockHost, type MockResolver, startMockHost, startMockResolver } from "../../support/mock-servers.ts";
import type { EnvOverrides } from "../../support/processes.ts";
import { waitUntil } from "../../support/wait.ts";

type SessionReference = Pick<Session, "id">;

const DENIAL_EVENT_TIMEOUT_MS = 20_000;

export const UNRESTRICTED_NETWORKING = { type: "unrestricted" };
export const buildLimitedNetworking = (...allowed_hosts: string[]) => ({ type: "limited", allowed_hosts });

/**
 * An installation with a mock resolver and two mock hosts: `a.test` responds with "A", and `b.test` with "B". Both are
 * in `BERTH_ALLOWED_PRIVATE_HOSTS`, so only a session's network policy can deny access to them.
 */
export class EgressFixture {
  readonly berth: Installation;
  readonly hostA: MockHost;
  readonly hostB: MockHost;
  readonly resolver: MockResolver;

  private constructor(berth: Installation, hostA: MockHost, hostB: MockHost, resolver: MockResolver) {
    this.berth = berth;
    this.hostA = hostA;
    this.hostB = hostB;
    this.resolver = resolver;
  }

  static async start(): Promise<EgressFixture> {
    const [hostA, hostB, resolver] = await Promise.all([startMockHost("A"), startMockHost("B"), startMockResolver()]);
    await resolver.call("setRecords", { "a.test": [hostA.address], "b.test": [hostB.address] });
    const berth = await Installation.start({
      BERTH_GATEWAY_DNS: resolver.address,
      BERTH_ALLOWED_PRIVATE_HOSTS: `${hostA.address},${hostB.address}`,
    });
    return new EgressFixture(berth, hostA, hostB, resolver);
  }

  /** Creates a ready session whose policy allows only `allowedHosts`. */
  createLimitedSession(...allowedHosts: string[]): Promise<Session> {
    return this.berth.createReadySession({ config: { networking: buildLimitedNetworking(...allowedHosts) } });
  }

  createUnrestrictedSession(): Promise<Session> {
    return this.berth.createReadySession({ config: { networking: UNRESTRICTED_NETWORKING } });
  }

  async destroy(): Promise<void> {
    await Promise.all([this.berth.destroy(), this.hostA.stop(), this.hostB.stop(), this.resolver.stop()]);
  }
}

/** Runs `command` and returns its trimmed stdout, whatever its exit code. */
export const getCommandOutput = async (berth: Installation, session: SessionReference, command: string) =>
  (await berth.exec(session, command)).stdout.trim();

/** Runs curl without certificate verification. Returns the response body, or "" if there is no response. */
export const runCurl = (berth: Installation, session: SessionReference, args: string) =>
  getCommandOutput(berth, session, `curl -sk -m 20 ${args}`);

/** Builds a command that connects to a mock host, sends nothing, and prints the server's banner line. */
export const buildReadBannerCommand = (host: string, port = 2525) =>
  `exec 3<>/dev/tcp/${host}/${port} && timeout 20 head -n 1 <&3`;

/** Builds a command that sends a UDP datagram to a mock host and prints the response. */
export const buildSendDatagramCommand = (host: string) =>
  `exec 3<>/dev/udp/${host}/443 && echo hello >&3 && timeout 20 head -n 1 <&3`;

/** Waits until the session has a `session.network_denied` event with the given host, port and reason. */
export function waitForDenialEvent(
  berth: Installation,
  session: SessionReference,
  { host, port, reason }: NetworkDenial,
): Promise<unknown> {
  return waitUntil(
    `there is a denial event for ${host}:${port} with reason ${reason}`,
    async () => {
      const denials = (await berth.listEvents(session)).filter(({ type }) => type === "session.network_denied");
      if (denials.some((event) => event.host === host && event.port === port && event.reason === reason)) return true;
      throw new Error(`the denial events are ${JSON.stringify(denials)}`);
    },
    DENIAL_EVENT_TIMEOUT_MS,
  );
}

/** Returns the ID of the installation's gateway container, or "" if it is not running. */
export const findGatewayContainer = (berth: Installation, env: EnvOverrides = {}) =>
  runDocker(
    ["ps", "-q", "--filter", `label=berth.installation=${berth.id}`, "--filter", "label=berth.role=gateway"],
    env,
  );
