/** `config.packages` and `config.ca_certificates`. */
import { readFileSync } from "node:fs";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";

/** In installation order. */
const PACKAGE_MANAGERS = ["apt", "cargo", "gem", "go", "npm", "pip"];

/** Installs a package with every manager, for a non-root user. The keys of `packages` are in reverse order. */
const ALL_MANAGERS_CONFIG = {
  image: LAB.toolchainImage,
  // Each cached step would commit this large image, which takes several seconds on the containerd store.
  cache_ttl_seconds: 0,
  user: "1000",
  dockerfile_commands: ["RUN cp -r /root /home/user && chown -R 1000 /home/user", "ENV HOME=/home/user"],
  packages: {
    pip: ["lab-hello"],
    npm: ["lab-hello"],
    go: ["lab.test/lab-hello-go"],
    gem: ["lab-hello:1.0.0"],
    cargo: ["lab-hello@1.0.0"],
    apt: ["lab-hello"],
  },
};

/** Installs packages and clones a repository over HTTPS, from servers whose certificates the lab's CA has signed. */
const buildHttpsConfig = () => ({
  ca_certificates: [readFileSync(LAB.caFile, "utf8").replaceAll("\n", "\r\n")],
  // The `trusted-host` option in the image's pip.conf would disable certificate verification.
  dockerfile_commands: ["RUN sed -i '/trusted-host/d; s/http:/https:/' /etc/apt/sources.list /etc/pip.conf /etc/npmrc"],
  packages: { apt: ["lab-hello"], pip: ["lab-hello"], npm: ["lab-hello"] },
  resources: [{ type: "git", url: "https://git.lab.test/public.git" }],
});

let berth: Installation;
let allManagersSession: Session;
let httpsSession: Session;
beforeAll(async () => {
  berth = await Installation.start();
  // These two have the slowest setup, so they are provisioned while the first tests run.
  [allManagersSession, httpsSession] = await Promise.all([
    berth.createSession({ config: ALL_MANAGERS_CONFIG }),
    berth.createSession({ config: buildHttpsConfig() }),
  ]);
});
afterAll(() => berth.destroy());

async function waitForReadySession(session: Session): Promise<Session> {
  const updatedSession = await berth.getSession(session, 110);
  expect(updatedSession).toMatchObject({ phase: "ready", error: null });
  return updatedSession;
}

test.concurrent("makes pinned pip and npm packages importable in steps and commands", async () => {
  const command = `python3 -c 'import lab_hello; print(lab_hello.VERSION)'; node -p 'require("lab-hello").version'`;
  const packages = { pip: ["lab-hello>=1,<2"], npm: ["lab-hello@1.0.0"] };
  const session = await berth.createReadySession(buildSessionRequest([command], { image: LAB.userImage, packages }));
  expect(await berth.getStepLog(session, "setup-0")).toBe("1.0.0\n1.0.0\n");
  expect(await berth.runShell(session, command)).toBe("1.0.0\n1.0.0");
});

test.concurrent("lets node-gyp find the Node.js headers without network access", async () => {
  const commands = [
    `echo '{"targets": [{"target_name": "addon", "sources": ["addon.c"]}]}' >binding.gyp`,
    "npm exec -c 'node-gyp configure'",
  ];
  const session = await berth.createReadySession(buildSessionRequest(commands, { setup_networking: { type: "none" } }));
  expect(await berth.runShell(session, "ls build")).toContain("addon.target.mk");
});

test.concurrent("installs apt packages non-interactively", async () => {
  const session = await berth.createReadySession({ config: { packages: { apt: ["tzdata", "lab-asks"] } } });
  expect(await berth.runShell(session, "test -e /usr/share/zoneinfo/UTC && cat /etc/lab-asks")).toBe("nobody");
});

test.concurrent("fails with the package manager's output if a package does not exist", async () => {
  const { error } = await berth.createSessionAndWait({ config: { packages: { apt: ["lab-absent"] } } });
  expect(error).toMatchObject({
    step_id: "packages-apt",
    output: expect.stringContaining("Unable to locate package lab-absent"),
  });
});

test.concurrent.each(["apt", "cargo", "pip"])("fails with a remediation if the image has no %s", async (manager) => {
  const { error } = await berth.createSessionAndWait({
    config: { image: LAB.busyboxImage, packages: { [manager]: ["lab-hello"] } },
  });
  expect(error).toMatchObject({
    step_id: `packages-${manager}`,
    output: expect.stringMatching(/^the image has no .*packages\.apt/),
  });
});

describe("with packages for all six managers", () => {
  beforeAll(async () => {
    allManagersSession = await waitForReadySession(allManagersSession);
  });

  test.concurrent("runs the managers in alphabetical order", async () => {
    const stepIds = allManagersSession.steps.filter(({ kind }) => kind === "packages").map(({ id }) => id);
    expect(stepIds).toEqual(PACKAGE_MANAGERS.map((manager) => `packages-${manager}`));
  });

  test.concurrent("puts each package's executable on PATH", async () => {
    const command = "lab-hello; for manager in cargo gem go npm pip; do lab-hello-$manager; done";
    const output = await berth.runShell(allManagersSession, command);
    expect(output.split("\n")).toEqual(PACKAGE_MANAGERS.map((manager) => `hello from ${manager}`));
  });

  test.concurrent("leaves no root-owned cache files in the user's HOME", async () => {
    expect(await berth.runShell(allManagersSession, "find ~ ! -uid 1000")).toBe("");
  });
});

describe("ca_certificates", () => {
  beforeAll(() => waitForReadySession(httpsSession));

  test.concurrent.each(["apt", "pip"])("are trusted by %s", async (manager) => {
    expect(await berth.getStepLog(httpsSession, `packages-${manager}`)).toContain(`https://${manager}.lab.test`);
  });

  test.concurrent("are trusted by npm", async () => {
    const output = await berth.runShell(httpsSession, "npm config get registry && lab-hello-npm");
    expect(output).toBe("https://npm.lab.test/\nhello from npm");
  });

  test.concurrent("are trusted by git", async () => {
    expect(await berth.runShell(httpsSession, "cat public/README.md")).toBe("second");
  });

  test.concurrent("are trusted by curl", async () => {
    const result = await berth.exec(httpsSession, "curl -fsSo /dev/null https://web.lab.test/");
    expect(result).toMatchObject({ exit_code: 0, stderr: "" });
  });

  test.concurrent("are not trusted by a session that does not list them", async () => {
    const { error } = await berth.createSessionAndWait(buildSessionRequest(["curl -sS https://web.lab.test/"]));
    expect(error).toMatchObject({ exit_code: 60, output: expect.stringContaining("certificate") });
  });
});
