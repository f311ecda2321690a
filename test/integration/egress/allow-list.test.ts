/** Enforcement of `allowed_hosts` for TCP, UDP and DNS. */
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { buildCredentialEnv, storeCredential } from "../../support/credentials.ts";
import {
  buildLimitedNetworking,
  buildReadBannerCommand,
  buildSendDatagramCommand,
  EgressFixture,
  getCommandOutput,
  runCurl,
  waitForDenialEvent,
} from "./helpers.ts";

let fixture: EgressFixture;
let limitedSession: Session;
/** The control: it shows that each request which is denied to `limitedSession` would otherwise succeed. */
let unrestrictedSession: Session;

beforeAll(async () => {
  fixture = await EgressFixture.start();
  const { hostA, resolver } = fixture;
  const names = ["wild.test", "*.wild.test", "*.deep.wild.test", "notwild.test", "sub.a.test", "ports.test"];
  await resolver.call("setRecords", Object.fromEntries(names.map((name) => [name, [hostA.address]])));
  [limitedSession, unrestrictedSession] = await Promise.all([
    fixture.createLimitedSession("a.test", "*.wild.test", "ports.test:8080", "ports.test:2525"),
    fixture.createUnrestrictedSession(),
  ]);
});
beforeEach(() =>
  Promise.all([
    fixture.hostA.call("takeTraffic"),
    fixture.hostB.call("takeTraffic"),
    fixture.resolver.call("takeQueries"),
  ]),
);
afterAll(() => fixture.destroy());

const fetchBody = (curlArgs: string, session = limitedSession) => runCurl(fixture.berth, session, curlArgs);
const runCommand = (command: string, session = limitedSession) => getCommandOutput(fixture.berth, session, command);

describe("an allowed host", () => {
  test.each([
    ["curl over HTTP", "curl -s http://a.test"],
    ["curl over TLS", "curl -sk https://a.test"],
    ["curl with an uppercase name and a trailing dot", "curl -s http://A.Test."],
    [
      "Node.js fetch",
      `NODE_TLS_REJECT_UNAUTHORIZED=0 node -e 'fetch("https://a.test").then((r) => r.text()).then(console.log)'`,
    ],
    ["Python urllib", `python3 -c 'import urllib.request as r; print(r.urlopen("http://a.test").read().decode())'`],
  ])("is reachable without proxy variables by %s", async (_, command) => {
    expect(await runCommand(`env | grep -i _proxy; ${command}`)).toBe("A");
  });

  test("delivers a complete 20 MiB response body", async () => {
    expect(await fetchBody("https://a.test/download?mib=20 | wc -c")).toBe(String(20 << 20));
  });

  test.each([
    ["with Content-Length over HTTP", "--data-binary @- http://a.test/upload"],
    ["with chunked encoding over HTTP", "-T - http://a.test/upload"],
    ["with chunked encoding over TLS", "-T - https://a.test/upload"],
  ])("receives a complete request body %s", async (_, curlArgs) => {
    expect(await runCommand(`head -c 20000000 /dev/zero | curl -sk ${curlArgs}`)).toBe("20000000");
  });

  test("is reachable with a protocol in which the server sends first", async () => {
    const command =
      "exec 3<>/dev/tcp/ports.test/2525; read -r banner <&3; echo ping >&3; read -r reply <&3; echo $banner $reply";
    expect(await runCommand(command)).toBe("A ping");
  });

  test("receives the connections for its name even if the client connects to another address", async () => {
    const { hostB } = fixture;
    const curlArgs = `--resolve a.test:80:${hostB.address} --resolve a.test:443:${hostB.address} http://a.test https://a.test`;
    expect(await fetchBody(curlArgs)).toBe("A\nA");
    expect(await hostB.call("takeTraffic")).toEqual([]);
    expect(await fetchBody(curlArgs, unrestrictedSession)).toBe("B\nB");
  });

  test("does not receive a pipelined request with another Host header", async () => {
    const requests =
      "GET /1 HTTP/1.1\\r\\nHost: a.test\\r\\n\\r\\nGET /2 HTTP/1.1\\r\\nHost: b.test\\r\\nConnection: close\\r\\n\\r\\n";
    const sendAndListReceived = async (session: Session) => {
      await runCommand(`exec 3<>/dev/tcp/a.test/80; printf '${requests}' >&3; cat <&3`, session);
      return (await fixture.hostA.call("takeTraffic")).flatMap(({ text }) => text || []);
    };
    expect(await sendAndListReceived(limitedSession)).toEqual(["a.test/1"]);
    expect(await sendAndListReceived(unrestrictedSession)).toEqual(["a.test/1", "b.test/2"]);
  });

  test("receives no UDP datagrams", async () => {
    expect(await runCommand(buildSendDatagramCommand("a.test"))).toBe("");
    expect(await fixture.hostA.call("takeTraffic")).toEqual([]);
    expect(await runCommand(buildSendDatagramCommand("a.test"), unrestrictedSession)).toBe("A");
  });
});

describe("an allowed_hosts entry", () => {
  test.each([
    ["with a wildcard allows a subdomain", "https://x.wild.test", "A"],
    ["with a wildcard allows a nested subdomain", "https://x.deep.wild.test", "A"],
    ["with a wildcard does not allow the parent domain", "https://wild.test", ""],
    ["with a wildcard does not allow another domain with the same suffix", "https://notwild.test", ""],
    ["without a wildcard does not allow a subdomain", "https://sub.a.test", ""],
    ["with a port allows that port", "-f ports.test:8080", "A"],
    ["with a port does not allow port 80", "-f ports.test", ""],
    ["with a port does not allow port 443", "-f https://ports.test", ""],
  ])("%s", async (_, curlArgs, expectedBody) => {
    const bodies = await Promise.all([fetchBody(curlArgs), fetchBody(curlArgs, unrestrictedSession)]);
    expect(bodies).toEqual([expectedBody, "A"]);
  });

  test("without a port denies a port other than 80 and 443", async () => {
    expect(await fetchBody("-f a.test:8080")).toBe("");
    await waitForDenialEvent(fixture.berth, limitedSession, { host: "a.test", port: 8080, reason: "not_allowed" });
    expect(await fetchBody("-f a.test:8080", unrestrictedSession)).toBe("A");
  });

  test("can be an IP address", async () => {
    const { address } = fixture.hostB;
    const session = await fixture.createLimitedSession(address, `${address}:2525`);
    expect(await fetchBody(`http://${address} https://${address}`, session)).toBe("B\nB");
    expect(await runCommand(buildReadBannerCommand(address), session)).toBe("B");
  });
});

describe("a host that is not allowed", () => {
  let commands: string[];
  let outputs: string[];
  let receivedTraffic: unknown[];

  const runAllCommands = (session: Session) => Promise.all(commands.map((command) => runCommand(command, session)));

  beforeAll(async () => {
    const { hostB } = fixture;
    commands = [
      "curl -sf http://b.test",
      `curl -sf http://${hostB.address}`,
      `curl -sk https://${hostB.address}`,
      `curl -sf http://${hostB.address}:8080`,
      `curl -sk --resolve b.test:443:${hostB.address} https://b.test`,
      `exec 3<>/dev/tcp/${hostB.address}/2525 && echo hello >&3 && head -n 1 <&3`,
      buildSendDatagramCommand(hostB.address),
    ];
    await hostB.call("takeTraffic");
    outputs = await runAllCommands(limitedSession);
    receivedTraffic = await hostB.call("takeTraffic");
  });

  test("is unreachable by name and by address", () => {
    expect(outputs).toEqual(commands.map(() => ""));
    expect(receivedTraffic).toEqual([]);
  });

  test("is named in denial events", async () => {
    const { berth, hostB } = fixture;
    await waitForDenialEvent(berth, limitedSession, { host: "b.test", port: null, reason: "not_allowed" });
    await waitForDenialEvent(berth, limitedSession, { host: "b.test", port: 443, reason: "not_allowed" });
    await waitForDenialEvent(berth, limitedSession, { host: hostB.address, port: 2525, reason: "not_allowed" });
  });

  test("is reachable from an unrestricted session", async () => {
    expect(await runAllCommands(unrestrictedSession)).toEqual(commands.map(() => "B"));
    expect((await fixture.hostB.call("takeTraffic")).length).toBeGreaterThanOrEqual(commands.length);
  });
});

describe("the egress filter", () => {
  test("closes the connection of a client that waits for a denied server's banner", async () => {
    const { berth, hostB } = fixture;
    const result = await berth.exec(limitedSession, buildReadBannerCommand(hostB.address));
    // `head` exits with 0 at end of file. If the connection stayed open, `timeout` would exit with 124.
    expect(result).toMatchObject({ exit_code: 0, stdout: "" });
    expect(await hostB.call("takeTraffic")).toEqual([]);
  });

  test("responds with 403 to a denied Host header, even at an allowed host's address", async () => {
    expect(await fetchBody("-i -H 'Host: b.test' http://a.test")).toMatch(/^HTTP\/1.1 403 .*denies b\.test:80/s);
    expect(await fixture.hostA.call("takeTraffic")).toEqual([]);
  });
});

describe("DNS", () => {
  const resolveName = (name: string, session = limitedSession) =>
    runCommand(`getent ahostsv4 ${name} | cut -d ' ' -f 1 | sort -u`, session);

  test("does not resolve a denied name or forward its query", async () => {
    const { resolver, hostB } = fixture;
    expect(await resolveName("b.test")).toBe("");
    expect(await resolver.call("takeQueries")).toEqual([]);
    expect(await resolveName("b.test", unrestrictedSession)).toBe(hostB.address);
    expect(await resolver.call("takeQueries")).toContain("b.test");
  });

  test("intercepts a query for a denied name that is addressed to the upstream resolver", async () => {
    const { resolver } = fixture;
    const script = `dns.setServers(["${resolver.address}"]);
      dns.resolve4("b.test", (error, addresses) => console.log(error?.code ?? addresses[0]))`;
    expect(await runCommand(`node -e '${script}'`)).toBe("ENOTFOUND");
    expect(await resolver.call("takeQueries")).toEqual([]);
  });

  test("keeps a host reachable when the response has duplicate records", async () => {
    const { resolver, hostA } = fixture;
    await resolver.call("setRecords", { "duplicate.wild.test": [hostA.address, hostA.address] });
    expect(await fetchBody("https://duplicate.wild.test")).toBe("A");
  });

  test("keeps a host reachable while its address changes", async () => {
    const { resolver, hostA, hostB } = fixture;
    await resolver.call("setRecords", { "changing.wild.test": [hostA.address, hostA.address] });
    expect(await fetchBody("https://changing.wild.test")).toBe("A");
    await resolver.call("setRecords", { "changing.wild.test": [hostB.address] });
    const pollCommand = `until body=$(curl -sk https://changing.wild.test); echo "$body"; [ "$body" != A ]; do :; done`;
    expect(await runCommand(pollCommand)).toMatch(/^(A\n)*B$/);
  });

  test("keeps a host's previous address allowed after its record changes", async () => {
    const { resolver, hostA, hostB } = fixture;
    await resolver.call("setRecords", { "rotating.test": [hostA.address] });
    const session = await fixture.createLimitedSession("rotating.test:2525");
    expect(await resolveName("rotating.test", session)).toBe(hostA.address);
    await resolver.call("setRecords", { "rotating.test": [hostB.address] });
    const waitCommand = `until getent ahostsv4 rotating.test | grep -qwF ${hostB.address}; do sleep 0.1; done`;
    expect(await runCommand(`${waitCommand}; ${buildReadBannerCommand(hostA.address)}`, session)).toBe("A");
  });

  describe("denial events", () => {
    let eventsJson: string;

    beforeAll(async () => {
      const { berth } = fixture;
      const credential = await storeCredential(berth, "Made-Up-Token-123");
      const session = await berth.createReadySession({
        config: { networking: buildLimitedNetworking("a.test"), ...buildCredentialEnv(credential) },
      });
      await runCommand(`node -e 'dns.resolveSrv("_http._tcp.a.test", () => {})'; curl -s "$TOKEN.test"`, session);
      await waitForDenialEvent(berth, session, { host: "***.test", port: null, reason: "not_allowed" });
      eventsJson = JSON.stringify(await berth.listEvents(session));
    });

    test("mask a credential in the queried name", () => {
      expect(eventsJson).toContain('"host":"***.test"');
      expect(eventsJson).not.toMatch(/made-up/i);
    });

    test("omit the SRV query that apt sends for an allowed host", () => {
      expect(eventsJson).not.toMatch(/_http/i);
    });
  });
});
