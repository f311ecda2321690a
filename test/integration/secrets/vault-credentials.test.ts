import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { getErrorSummary } from "../../support/api-errors.ts";
import {
  buildCredentialEnv,
  listCredentialReferences,
  type StoredCredential,
  storeCredential,
} from "../../support/credentials.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";

const HOST_RESTRICTION = { type: "limited", allowed_hosts: ["git.lab.test"] };

/** Builds a command that prints a variable in reverse, which is not masked. It prints `unset` if there is no value. */
const buildPrintReversedCommand = (variableName: string) => `echo "\${${variableName}:-tesnu}" | rev`;
const formatReversedLine = (value: string) => `${[...value].reverse().join("")}\n`;
const buildSecretUpdate = (secretValue: string) => ({
  auth: { type: "environment_variable", secret_value: secretValue },
});

const PRINT_TOKEN_COMMAND = buildPrintReversedCommand("TOKEN");

let berth: Installation;
/** The session's config references this credential, whose value is updated after the session is ready. */
let updatedCredential: StoredCredential;
let sessionWithCredential: Session;
/** Only the first of the session's two steps references this credential. */
let stepCredential: StoredCredential;
let sessionWithStepCredential: Session;
let sessionWithClone: Session;
let emptySession: Session;

beforeAll(async () => {
  berth = await Installation.start();
  updatedCredential = await storeCredential(berth, "fake-initial");
  stepCredential = await storeCredential(berth, "fake-scoped");
  const steps = [{ command: PRINT_TOKEN_COMMAND, ...buildCredentialEnv(stepCredential) }, PRINT_TOKEN_COMMAND];
  const gitCredential = await storeCredential(berth, LAB.gitToken);
  const gitResource = { type: "git", url: "http://git.lab.test/private.git", credential_id: gitCredential.id };
  [sessionWithCredential, sessionWithStepCredential, sessionWithClone, emptySession] = await Promise.all([
    berth.createReadySession(buildSessionRequest([PRINT_TOKEN_COMMAND], buildCredentialEnv(updatedCredential))),
    berth.createReadySession(buildSessionRequest(steps, { image: LAB.busyboxImage })),
    berth.createReadySession({ config: {}, resources: [gitResource] }),
    berth.createReadySession({ config: {} }),
  ]);
  await berth.call("POST", updatedCredential.path, buildSecretUpdate("fake-updated"));
});
afterAll(() => berth.destroy());

describe("the credential routes", () => {
  let credential: StoredCredential;
  /** The credential as the update, get and list routes return it. */
  let responseBodies: unknown[];
  beforeAll(async () => {
    credential = await storeCredential(berth, "fake-initial");
    responseBodies = [
      await berth.call("POST", credential.path, { display_name: "renamed", ...buildSecretUpdate("fake-updated") }),
      await berth.call("GET", credential.path),
      ...(await berth.call("GET", `vaults/${credential.vaultId}/credentials`)).data,
    ];
  });

  test("return the updated fields", () => {
    const expected = { id: credential.id, display_name: "renamed", auth: { secret_name: "TOKEN" } };
    expect(responseBodies).toMatchObject([expected, expected, expected]);
  });

  test("never return the secret value", () => {
    expect(JSON.stringify(responseBodies)).not.toContain("fake-");
  });

  test.concurrent("return 404 for a deleted credential", async () => {
    const { path } = await storeCredential(berth, "fake-deleted");
    await berth.call("DELETE", path);
    expect((await berth.request("GET", path)).status).toBe(404);
  });

  test.concurrent("store a host restriction", async () => {
    const { path } = await storeCredential(berth, "fake-restricted", { networking: HOST_RESTRICTION });
    expect((await berth.call("GET", path)).auth.networking).toEqual(HOST_RESTRICTION);
  });
});

describe("a credential in a session's config", () => {
  test.concurrent("is injected into a step", async () => {
    expect(await berth.getStepLog(sessionWithCredential, "setup-0")).toBe(formatReversedLine("fake-initial"));
  });

  test.concurrent("keeps the value that it had at session creation, unlike a reference in a process request", async () => {
    const command = `${PRINT_TOKEN_COMMAND}; ${buildPrintReversedCommand("NEW")}`;
    const { stdout } = await berth.exec(sessionWithCredential, command, buildCredentialEnv(updatedCredential, "NEW"));
    expect(stdout).toBe(formatReversedLine("fake-initial") + formatReversedLine("fake-updated"));
  });
});

describe("a credential of one step or process", () => {
  const execWithCredential = (command: string) =>
    berth.exec(sessionWithStepCredential, command, buildCredentialEnv(stepCredential));

  test("is injected into that step", async () => {
    expect(await berth.getStepLog(sessionWithStepCredential, "setup-0")).toBe(formatReversedLine("fake-scoped"));
  });

  test("is unset in a later step", async () => {
    expect(await berth.getStepLog(sessionWithStepCredential, "setup-1")).toBe("unset\n");
  });

  test("is injected into that process", async () => {
    expect((await execWithCredential(PRINT_TOKEN_COMMAND)).stdout).toBe(formatReversedLine("fake-scoped"));
  });

  test("is unset in a later process", async () => {
    await execWithCredential("true");
    expect(await berth.runShell(sessionWithStepCredential, PRINT_TOKEN_COMMAND)).toBe("unset");
  });

  test("remains in no file or process environment of the sandbox", async () => {
    // The brackets prevent the pattern from matching the stored command itself.
    const countCommand = `grep -rls 'fake-scope[d]' /proc/[0-9]*/environ $(find / /.berth/* -xdev -type f) | wc -l`;
    expect(Number((await execWithCredential(countCommand)).stdout)).toBeGreaterThan(0);
    expect(await berth.runShell(sessionWithStepCredential, countCommand)).toBe("0");
  });
});

describe("a git resource's credential", () => {
  test.concurrent("authenticates the clone", async () => {
    expect(await berth.runShell(sessionWithClone, "cat private/README.md")).toBe("second");
  });

  test.concurrent("remains in no file of the sandbox", async () => {
    const command = 'grep -rlsF -D skip "$PATTERN" /workspace /root /tmp /etc /.berth';
    const findFilesContaining = async (pattern: string) =>
      (await berth.exec(sessionWithClone, command, { env: { PATTERN: pattern } })).stdout;
    expect(await findFilesContaining("git.lab.test/private.git")).toContain(".git/config");
    expect(await findFilesContaining(LAB.gitToken)).toBe("");
  });
});

async function createDeletedCredential() {
  const credential = await storeCredential(berth, "user:fake-deleted");
  await berth.call("DELETE", `vaults/${credential.vaultId}`);
  return { credential, expectedMessage: `there is no credential ${credential.id}` };
}

async function createRestrictedCredential() {
  const credential = await storeCredential(berth, "user:fake-restricted", { networking: HOST_RESTRICTION });
  return { credential, expectedMessage: "is restricted to hosts" };
}

describe.each([
  ["whose vault was deleted", createDeletedCredential],
  ["that is restricted to hosts", createRestrictedCredential],
])("a credential %s", (_, createUnusableCredential) => {
  let credential: StoredCredential;
  let expectedMessage: string;
  beforeAll(async () => {
    ({ credential, expectedMessage } = await createUnusableCredential());
  });

  test.concurrent("is rejected in each field of a session request, before a session is created", async () => {
    const metadata = { rejected: credential.id };
    for (const [field, request] of listCredentialReferences(credential)) {
      const response = await berth.request("POST", "sessions", { ...request, metadata });
      expect(getErrorSummary(response)).toEqual([400, field, expect.stringContaining(expectedMessage)]);
    }
    expect((await berth.call("GET", `sessions?metadata[rejected]=${credential.id}`)).data).toEqual([]);
  });

  test.concurrent("is rejected in an environment", async () => {
    const environment = { name: "rejected", config: buildCredentialEnv(credential) };
    expect(getErrorSummary(await berth.request("POST", "environments", environment))).toEqual([
      400,
      "config.credential_env[0].credential_id",
      expect.stringContaining(expectedMessage),
    ]);
  });

  test.concurrent("is rejected in an exec request, before the command runs", async () => {
    const request = { command: "touch executed", ...buildCredentialEnv(credential) };
    expect(getErrorSummary(await berth.request("POST", `sessions/${emptySession.id}/exec`, request))).toEqual([
      400,
      "credential_env[0].credential_id",
      expect.stringContaining(expectedMessage),
    ]);
    expect(await berth.runShell(emptySession, "ls")).toBe("");
  });
});
