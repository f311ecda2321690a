/** `allow_package_managers`, which allows the package registries that the image is configured to use. */
import { randomBytes } from "node:crypto";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { runDocker } from "../../support/docker.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildLimitedNetworking, runCurl, waitForDenialEvent } from "./helpers.ts";

/** The response body of the lab's web server. */
const LAB_RESPONSE = "hello from the lab";
const REGISTRIES_ONLY_POLICY = { type: "limited", allow_package_managers: true };
const MIRROR_URL = "http://mirror.lab.test/simple";
/** The default image, with `MIRROR_URL` as an extra pip index. */
const MIRROR_IMAGE = `berth-test-mirror:${randomBytes(4).toString("hex")}`;

let berth: Installation;
beforeAll(async () => {
  const containerId = await runDocker(["create", LAB.image]);
  await runDocker(["commit", "--change", `ENV PIP_EXTRA_INDEX_URL=${MIRROR_URL}`, containerId, MIRROR_IMAGE]);
  await runDocker(["rm", containerId]);
  berth = await Installation.start({ BERTH_PACKAGE_HOSTS: "listed.lab.test" });
});
afterAll(async () => {
  await berth.destroy();
  await runDocker(["rmi", MIRROR_IMAGE]);
});

/** Builds a request that applies `policy` both during and after setup. */
const buildRequestWithPolicy = (policy: object, config: object = {}) => ({
  config: { setup_networking: policy, networking: policy, ...config },
});

describe("allow_package_managers", () => {
  let installSession: Session;
  let toolchainSession: Session;
  let mirrorSession: Session;

  beforeAll(async () => {
    const packages = { apt: ["lab-hello"], pip: ["lab-hello"], npm: ["lab-hello"] };
    const resources = [{ type: "git", url: "http://git.lab.test/public.git" }];
    const policyWithGit = { ...REGISTRIES_ONLY_POLICY, ...buildLimitedNetworking("git.lab.test") };
    const setup_commands = ["printf '[global]\\nindex-url = http://later.lab.test/\\n' >/etc/pip.conf"];
    [installSession, toolchainSession, mirrorSession] = await Promise.all([
      berth.createReadySession(buildRequestWithPolicy(policyWithGit, { packages, resources })),
      berth.createReadySession(buildRequestWithPolicy(REGISTRIES_ONLY_POLICY, { image: LAB.toolchainImage })),
      berth.createReadySession(buildRequestWithPolicy(REGISTRIES_ONLY_POLICY, { image: MIRROR_IMAGE, setup_commands })),
    ]);
    // Applying the policy again must not pick up the registry that the step configured.
    await berth.call("POST", `sessions/${mirrorSession.id}/networking`, REGISTRIES_ONLY_POLICY);
  });

  test.concurrent("allows the image's apt, pip and npm registries", async () => {
    expect(await berth.runShell(installSession, "lab-hello; lab-hello-pip; lab-hello-npm")).toBe(
      "hello from apt\nhello from pip\nhello from npm",
    );
  });

  test.concurrent("allows the image's cargo, gem and go registries", async () => {
    const command = "for name in cargo gem go web; do getent hosts $name.lab.test >/dev/null && echo $name; done; true";
    expect(await berth.runShell(toolchainSession, command)).toBe("cargo\ngem\ngo");
  });

  test.concurrent("can be combined with allowed_hosts for a git resource", async () => {
    expect(await berth.runShell(installSession, "cat public/README.md")).toBe("second");
  });

  test.concurrent("does not allow a host that is not a registry", async () => {
    expect(await runCurl(berth, installSession, "web.lab.test")).toBe("");
  });

  test.concurrent.each([
    ["allows a mirror that the image's environment configures", "mirror.lab.test", LAB_RESPONSE],
    ["allows a host in BERTH_PACKAGE_HOSTS", "listed.lab.test", LAB_RESPONSE],
    ["does not allow a registry that a step configures", "later.lab.test", ""],
  ])("%s", async (_, host, expectedBody) => {
    expect(await runCurl(berth, mirrorSession, host)).toBe(expectedBody);
  });
});

describe("a session without allow_package_managers", () => {
  const policy = buildLimitedNetworking("web.lab.test");
  let session: Session;
  beforeAll(async () => {
    session = await berth.createReadySession(buildRequestWithPolicy(policy));
  });

  test.concurrent("reports the denied registry when an install fails", async () => {
    const failedSession = await berth.createSessionAndWait(
      buildRequestWithPolicy(policy, { setup_commands: ["pip install --retries 0 lab-hello"] }),
    );
    const denial = { host: "pip.lab.test", port: null, reason: "not_allowed" } as const;
    expect(failedSession.error?.denials).toEqual([denial]);
    await waitForDenialEvent(berth, failedSession, denial);
  });

  test.concurrent("cannot reach a host in BERTH_PACKAGE_HOSTS", async () => {
    expect(await runCurl(berth, session, "listed.lab.test")).toBe("");
  });

  test.concurrent("cannot enable it after creation", async () => {
    const { status, body } = await berth.request("POST", `sessions/${session.id}/networking`, REGISTRIES_ONLY_POLICY);
    expect([status, body.error.details.field]).toEqual([400, "allow_package_managers"]);
  });
});

describe("a session whose environment sets allow_package_managers", () => {
  let environment_id: string;
  beforeAll(async () => {
    const request = { name: "mirrors", ...buildRequestWithPolicy(REGISTRIES_ONLY_POLICY) };
    environment_id = (await berth.call("POST", "environments", request)).id;
  });

  test.concurrent("cannot add a registry through config.env", async () => {
    const env = { PIP_EXTRA_INDEX_URL: MIRROR_URL };
    const session = await berth.createReadySession({ environment_id, config: { env } });
    expect(await runCurl(berth, session, "listed.lab.test")).toBe(LAB_RESPONSE);
    expect(await runCurl(berth, session, "mirror.lab.test")).toBe("");
  });

  test.concurrent("cannot override config.image", async () => {
    const { status, body } = await berth.request("POST", "sessions", {
      environment_id,
      config: { image: MIRROR_IMAGE },
    });
    expect([status, body.error?.details.field]).toEqual([400, "config.image"]);
  });
});
