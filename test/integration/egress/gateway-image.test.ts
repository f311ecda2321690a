import { runDocker } from "../../support/docker.ts";
import { Installation } from "../../support/installation.ts";
import { waitUntil } from "../../support/wait.ts";
import { findGatewayContainer, UNRESTRICTED_NETWORKING } from "./helpers.ts";

const CURRENT_IMAGE = process.env.BERTH_GATEWAY_IMAGE ?? "";
/** A stub for an image with Node.js 18: its `node` exits with 18, which is how the version check reads the version. */
const OUTDATED_IMAGE = `berth-test-outdated-gateway-${process.pid}:1`;
const CONFIGURED_IMAGE = `berth-test-configured-gateway-${process.pid}:1`;

beforeAll(async () => {
  const script = `node=$(command -v node); rm "$node"; printf '#!/bin/sh\\nexit 18\\n' >"$node"; chmod +x "$node"`;
  const container = await runDocker(["create", "--network", "none", CURRENT_IMAGE, "sh", "-ec", script]);
  await runDocker(["start", "--attach", container]);
  await runDocker(["commit", container, OUTDATED_IMAGE]);
  await runDocker(["rm", container]);
});
afterAll(() => runDocker(["rmi", "--force", CONFIGURED_IMAGE, OUTDATED_IMAGE]));

async function startInstallation(image: string) {
  await runDocker(["tag", image, CONFIGURED_IMAGE]);
  const berth = await Installation.start({ BERTH_GATEWAY_IMAGE: CONFIGURED_IMAGE });
  return { berth, [Symbol.asyncDispose]: () => berth.destroy() };
}

test("fails a session with the upgrade step if the gateway image's Node.js is too old", async () => {
  await using fixture = await startInstallation(OUTDATED_IMAGE);
  const { error } = await fixture.berth.createSessionAndWait({ config: { networking: UNRESTRICTED_NETWORKING } });
  expect(error).toMatchObject({
    code: "gateway_unavailable",
    message: expect.stringMatching(/has Node\.js 18, but the gateway requires Node\.js 26 or later; run berth setup/),
  });
});

test("restarts the stopped gateway container if the gateway image's Node.js is too old to replace it", async () => {
  await using fixture = await startInstallation(CURRENT_IMAGE);
  const { berth } = fixture;
  const session = await berth.createReadySession({ config: { networking: UNRESTRICTED_NETWORKING } });
  const gateway = await findGatewayContainer(berth);
  const readInterfaceIndex = async () => (await berth.exec(session, "cat /sys/class/net/eth0/ifindex")).stdout;
  const oldInterfaceIndex = await readInterfaceIndex();

  await runDocker(["tag", OUTDATED_IMAGE, CONFIGURED_IMAGE]);
  await runDocker(["kill", gateway]);

  await waitUntil("the sandbox has a new network interface", async () => {
    const index = await readInterfaceIndex();
    return index !== "" && index !== oldInterfaceIndex;
  });
  expect(await findGatewayContainer(berth)).toBe(gateway);
});
