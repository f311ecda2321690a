import { createHash } from "node:crypto";
import type { Build } from "../../../core/schemas/responses/builds.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { buildCredentialEnv, storeCredential } from "../../support/credentials.ts";
import { runDocker } from "../../support/docker.ts";
import type { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildInlineFile, buildSessionRequest } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";
import {
  buildCachedStep,
  buildRandomValueStep,
  createTestEnvironment,
  deleteSessionAndWait,
  deriveImage,
  type EnvironmentReference,
  getSandboxImageId,
  listCommandStates,
  runEnvironmentBuild,
  startEnvironmentBuild,
  startWithUpstream,
  updateEnvironmentConfig,
  waitForBuildResult,
} from "./helpers.ts";
import type { Checkpoint, MockUpstream } from "./mock-upstream.ts";

let berth: Installation;
let upstream: MockUpstream;
beforeAll(async () => {
  [berth, upstream] = await startWithUpstream();
});
afterAll(() => Promise.all([berth.destroy(), upstream.stop()]));

const resolveSession = ({ id }: Session, action: string): Promise<Session> =>
  berth.call("POST", `sessions/${id}/resolve?wait=110`, { action });

/** Waits until the session has joined a build, and returns the build's ID. */
function waitForBuildId({ id }: Session): Promise<string> {
  const findBuildId = () =>
    berth.query<{ build_id: string | null }>("select build_id from sessions where id = ?", id)[0].build_id;
  return waitUntil(`${id} has joined a build`, findBuildId);
}

/** Builds the expected `miss_reason` field, for `toMatchObject`. */
const buildMissReason = (code: string, messagePart = "") => ({
  miss_reason: { code, message: expect.stringContaining(messagePart) },
});

describe("concurrent sessions with the same stage", () => {
  let checkpoint: Checkpoint;
  let request: object;
  let firstSessions: Session[];
  let firstBuildIds: string[];
  beforeAll(async () => {
    checkpoint = await upstream.createCheckpoint("concurrent", "hold");
    const step = buildCachedStep(`echo building; ${checkpoint.requestCommand}; touch /built`);
    request = buildSessionRequest([step, "test -e /built"]);
    firstSessions = await Promise.all([1, 2, 3].map(() => berth.createSession(request)));
    firstBuildIds = await Promise.all(firstSessions.map(waitForBuildId));
    await checkpoint.waitForRequests();
  });

  test("share one build", () => {
    expect(new Set(firstBuildIds).size).toBe(1);
  });

  test("each show the build's log while it runs", async () => {
    for (const session of firstSessions)
      expect(await waitUntil("the step has a log", () => berth.getStepLog(session, "setup-0"))).toBe("building\n");
  });

  describe("after the first sessions are deleted", () => {
    let laterBuildIds: string[];
    let laterSessions: Session[];
    let hitSession: Session;
    beforeAll(async () => {
      for (const { id } of firstSessions) await berth.call("DELETE", `sessions/${id}`);
      const created = await Promise.all([1, 2].map(() => berth.createSession(request)));
      laterBuildIds = await Promise.all(created.map(waitForBuildId));
      await checkpoint.setMode("pass");
      laterSessions = await Promise.all(created.map((session) => berth.waitForPhase(session, "ready")));
      hitSession = await berth.createReadySession(request);
    });

    test("later sessions join the same build", () => {
      expect(laterBuildIds).toEqual([firstBuildIds[0], firstBuildIds[0]]);
    });

    test("the sessions that waited for the build report a miss", () => {
      const expectedCache = { status: "miss", cached_steps: 0, built_at: null, ...buildMissReason("first_build") };
      for (const session of laterSessions) {
        expect(session.cache).toMatchObject(expectedCache);
        expect(listCommandStates(session)).toEqual(["succeeded", "succeeded"]);
      }
    });

    test("a session after the build reports a hit", () => {
      expect(hitSession.cache).toMatchObject({ status: "hit", cached_steps: 1, miss_reason: null });
      expect(listCommandStates(hitSession)).toEqual(["cached", "succeeded"]);
    });

    test("a hit records a session.cache_checked event", async () => {
      expect(await berth.listEvents(hitSession)).toContainEqual(
        expect.objectContaining({ type: "session.cache_checked", cache: hitSession.cache, warm: false }),
      );
    });

    test("the cached step has run once", async () => {
      expect(await checkpoint.getRequestCount()).toBe(1);
    });
  });
});

describe("changing an environment", () => {
  let originalValue: string;
  let afterStepChange: Session;
  let afterImageChange: Session;
  beforeAll(async () => {
    const firstStep = buildRandomValueStep("first");
    const environment = await createTestEnvironment(berth, {
      image: await deriveImage(berth, "retagged", "ENV RELEASE=1"),
      setup_commands: [firstStep, buildRandomValueStep("old")],
    });
    originalValue = await berth.runShell(await berth.createReadySession(environment), "cat /first");

    const newStep = { ...buildRandomValueStep("new"), name: "new step" };
    await updateEnvironmentConfig(berth, environment, { setup_commands: [firstStep, newStep] });
    afterStepChange = await berth.createReadySession(environment);

    await deriveImage(berth, "retagged", "ENV RELEASE=2");
    await updateEnvironmentConfig(berth, environment, { setup_commands: [firstStep], env: { ADDED: "1" } });
    afterImageChange = await berth.createReadySession(environment);
  });

  test("reruns the stage from the first changed step", async () => {
    expect(listCommandStates(afterStepChange)).toEqual(["cached", "succeeded"]);
    expect(await berth.runShell(afterStepChange, "test -e /new && test ! -e /old && cat /first")).toBe(originalValue);
  });

  test("names the changed step in miss_reason", () => {
    const expectedCache = { status: "partial", cached_steps: 1, ...buildMissReason("changed", "new step") };
    expect(afterStepChange.cache).toMatchObject(expectedCache);
  });

  test("reruns the whole stage when the image and env change", async () => {
    expect(await berth.runShell(afterImageChange, "cat /first")).not.toBe(originalValue);
  });

  test("names the image and env in miss_reason", () => {
    const expectedCache = { status: "miss", ...buildMissReason("changed", "the image and env changed") };
    expect(afterImageChange.cache).toMatchObject(expectedCache);
  });
});

describe("a stage that is over a second old and cannot be rebuilt", () => {
  let environment: EnvironmentReference;
  let build: Build;
  beforeAll(async () => {
    const checkpoint = await upstream.createCheckpoint("registry");
    environment = await createTestEnvironment(berth, { setup_commands: [buildCachedStep(checkpoint.requestCommand)] });
    build = await runEnvironmentBuild(berth, environment);
    expect(build).toMatchObject({ state: "succeeded", environment_id: environment.environment_id, error: null });
    await checkpoint.setMode("fail");
    await waitUntil("the stage is over a second old", () => Date.now() > Date.parse(build.ended_at ?? "") + 1100);
  });

  test("is not used by a session whose cache_ttl_seconds is 1", async () => {
    expect(await berth.createSessionAndWait({ ...environment, config: { cache_ttl_seconds: 1 } })).toMatchObject({
      phase: "failed",
      cache: { status: "miss", ...buildMissReason("expired", "cache_ttl_seconds is 1") },
      error: { step_id: "setup-0", exit_code: 1, output: expect.stringContaining("404") },
    });
  });

  test("reports its age to a session with the default TTL", async () => {
    const { cache, created_at, ready_at } = await berth.createReadySession(environment);
    const getAgeSeconds = (time: string | null) =>
      Math.round((Date.parse(time ?? "") - Date.parse(build.created_at)) / 1000);
    expect(cache).toMatchObject({ status: "hit", built_at: build.created_at });
    expect(cache?.age_seconds).toBeGreaterThanOrEqual(getAgeSeconds(created_at));
    expect(cache?.age_seconds).toBeLessThanOrEqual(getAgeSeconds(ready_at));
  });
});

describe("rebuilding a cached stage", () => {
  let checkpoint: Checkpoint;
  let environment: EnvironmentReference;
  let originalValue: string;

  /** Returns the random value in the stage that a new session gets, and asserts that the session has a cache hit. */
  async function readCachedValue(): Promise<string> {
    const session = await berth.createReadySession(environment);
    expect(session.cache?.status).toBe("hit");
    return berth.runShell(session, "cat /value");
  }

  beforeAll(async () => {
    checkpoint = await upstream.createCheckpoint("rebuild");
    environment = await createTestEnvironment(berth, {
      setup_commands: [buildRandomValueStep("value"), buildCachedStep(checkpoint.requestCommand)],
    });
    await runEnvironmentBuild(berth, environment);
    originalValue = await readCachedValue();
  });

  test("runs no step without fresh", async () => {
    const build = await runEnvironmentBuild(berth, environment);
    expect([build.state, ...listCommandStates(build)]).toEqual(["succeeded", "cached", "cached"]);
  });

  describe("with a fresh build that fails", () => {
    let valueDuringBuild: string;
    let build: Build;
    beforeAll(async () => {
      await checkpoint.setMode("hold");
      const started = await startEnvironmentBuild(berth, environment, { fresh: true });
      await checkpoint.waitForRequests(2);
      valueDuringBuild = await readCachedValue();
      await checkpoint.setMode("fail");
      build = await waitForBuildResult(berth, started);
    });

    test("serves the old stage during the build", () => {
      expect(valueDuringBuild).toBe(originalValue);
    });

    test("reports the failed step", () => {
      expect(build).toMatchObject({ state: "failed", error: { step_id: "setup-1" } });
    });

    test("returns the failed step's log", async () => {
      expect(await berth.call("GET", `builds/${build.id}/steps/setup-1/logs`)).toContain("404");
    });

    test("serves the old stage afterwards", async () => {
      expect(await readCachedValue()).toBe(originalValue);
    });
  });

  test("replaces the stage after a fresh build succeeds", async () => {
    await checkpoint.setMode("pass");
    const build = await runEnvironmentBuild(berth, environment, { fresh: true });
    expect(listCommandStates(build)).toEqual(["succeeded", "succeeded"]);
    expect(await readCachedValue()).not.toBe(originalValue);
  });
});

describe("retrying a failed cached step", () => {
  let firstStep: Checkpoint;
  let secondStep: Checkpoint;
  let session: Session;
  beforeAll(async () => {
    firstStep = await upstream.createCheckpoint("retry-first");
    secondStep = await upstream.createCheckpoint("retry-second", "fail");
    const failed = await berth.createSessionAndWait(
      buildSessionRequest([
        buildCachedStep(firstStep.requestCommand),
        buildCachedStep(`echo attempt >>/attempts; ${secondStep.requestCommand}`),
      ]),
    );
    expect(failed).toMatchObject({ phase: "failed", error: { step_id: "setup-1", exit_code: 1 } });
    expect(listCommandStates(failed)).toEqual(["succeeded", "failed"]);
    await secondStep.setMode("pass");
    session = await resolveSession(failed, "retry");
  });

  test("resumes the build at that step", async () => {
    expect(session.phase).toBe("ready");
    expect([await firstStep.getRequestCount(), await secondStep.getRequestCount()]).toEqual([1, 2]);
  });

  test("discards the failed attempt's changes", async () => {
    expect(await berth.runShell(session, "cat /attempts")).toBe("attempt");
  });
});

describe("skipping a failed cached step", () => {
  const buildExportStep = (value: string) => buildCachedStep(`echo LAST=${value} >>"$BERTH_ENV"`);
  const request = buildSessionRequest([
    ...["first", "second", "third"].map(buildExportStep),
    buildCachedStep("exit 3"),
    buildExportStep("fifth"),
  ]);
  let session: Session;
  beforeAll(async () => {
    session = await resolveSession(await berth.createSessionAndWait(request), "skip");
  });

  test("runs the rest of the stage", () => {
    expect([session.phase, ...listCommandStates(session).slice(3)]).toEqual(["ready", "skipped", "succeeded"]);
  });

  test("applies the later step's exports after the cached ones", async () => {
    expect(await berth.runShell(session, "echo $LAST")).toBe("fifth");
  });

  test("caches nothing after the skipped step", async () => {
    expect(await berth.createSessionAndWait(request)).toMatchObject({
      cache: { status: "partial", cached_steps: 3 },
      error: { step_id: "setup-3", exit_code: 3 },
    });
  });
});

describe("a stage that uses a variable, a credential and a git token", () => {
  const secrets = { variable: "fake-variable-16", credential: "fake-credential-18", gitToken: LAB.gitToken };
  const findSecrets = (text: string) => Object.values(secrets).filter((secret) => text.includes(secret));
  let session: Session;
  let imageId: string;
  beforeAll(async () => {
    const credentialEnv = buildCredentialEnv(await storeCredential(berth, secrets.credential));
    const steps = [
      buildCachedStep(`echo "$TOKEN $VARIABLE"; echo "\${#TOKEN} \${#VARIABLE}" >/lengths`, credentialEnv),
      `echo "\${TOKEN-unset}" >/later-step`,
    ];
    const resources = [{ type: "git", url: "http://git.lab.test/private.git", authorization_token: secrets.gitToken }];
    session = await berth.createReadySession(
      buildSessionRequest(steps, { image: LAB.image, env: { VARIABLE: secrets.variable }, resources }),
    );
    imageId = await getSandboxImageId(berth, session);
  });

  test("receives all three", async () => {
    expect(await berth.runShell(session, "cat /lengths private/README.md")).toBe("18 16\nsecond");
  });

  test("does not pass its credential to a later step", async () => {
    expect(await berth.runShell(session, "cat /later-step")).toBe("unset");
  });

  test("leaves none of them in its image's files", async () => {
    const command = "find / -xdev -type f -newer /etc/pip.conf -exec cat {} +";
    const addedContent = await runDocker([
      "run",
      "--rm",
      "--network",
      "none",
      "--entrypoint",
      "sh",
      imageId,
      "-c",
      command,
    ]);
    expect(addedContent).toContain("18 16");
    expect(findSecrets(addedContent)).toEqual([]);
  });

  test("leaves none of them in its image's metadata", async () => {
    expect(findSecrets(await runDocker(["inspect", imageId]))).toEqual([]);
    expect(findSecrets(await runDocker(["history", "--no-trunc", imageId]))).toEqual([]);
  });

  test("leaves none of them in its log", async () => {
    expect(findSecrets(await berth.getStepLog(session, "setup-0"))).toEqual([]);
  });
});

describe("a stage that one tenant has built", () => {
  const config = { setup_commands: [buildRandomValueStep("tenant")] };
  let otherTenantAdmin: Installation;
  let environment: EnvironmentReference;
  let build: Build;
  let ownSession: Session;
  let otherTenantSession: Session;
  beforeAll(async () => {
    otherTenantAdmin = await withNewApiKey(berth, { tenant: "other", owner: "other-admin", role: "admin" });
    environment = await createTestEnvironment(berth, config);
    build = await runEnvironmentBuild(berth, environment);
    [ownSession, otherTenantSession] = await Promise.all([
      berth.createReadySession({ config }),
      otherTenantAdmin.createReadySession({ config }),
    ]);
  });

  test("is a hit for the same tenant", () => {
    expect(ownSession.cache?.status).toBe("hit");
  });

  test("is a miss for another tenant", async () => {
    expect(otherTenantSession.cache).toMatchObject({ status: "miss", ...buildMissReason("first_build") });
    const ownValue = await berth.runShell(ownSession, "cat /tenant");
    expect(await otherTenantAdmin.runShell(otherTenantSession, "cat /tenant")).not.toBe(ownValue);
  });

  test("cannot be used as another tenant's image, by its full or short ID", async () => {
    const imageId = await getSandboxImageId(berth, ownSession);
    for (const image of [imageId, imageId.replace("sha256:", "").slice(0, 12)]) {
      const { error } = await otherTenantAdmin.createSessionAndWait({ config: { image } });
      expect(error?.code).toBe("image_unavailable");
    }
  });

  test("returns 404 to another tenant on the build and pool routes", async () => {
    const responses = await Promise.all([
      otherTenantAdmin.request("GET", `builds/${build.id}`),
      otherTenantAdmin.request("GET", `builds/${build.id}/steps/setup-0/logs`),
      otherTenantAdmin.request("POST", `environments/${environment.environment_id}/builds`, {}),
      otherTenantAdmin.request("GET", `environments/${environment.environment_id}/pool`),
    ]);
    expect(responses.map(({ status }) => status)).toEqual([404, 404, 404, 404]);
  });

  test("returns 404 for its build's ID on the session routes", async () => {
    const responses = await Promise.all([
      berth.request("GET", `sessions/${build.id}`),
      berth.request("POST", `sessions/${build.id}/exec`, { command: "true" }),
    ]);
    expect(responses.map(({ status }) => status)).toEqual([404, 404]);
  });
});

describe("a session with 303 small inline files", () => {
  const content = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
  const countFiles = (findArgs: string) => berth.runShell(session, `find new ${findArgs} | wc -l`);
  let session: Session;
  beforeAll(async () => {
    const specialPaths = ["-n", "it's", "$(id) %s\\n"];
    const paths = [...specialPaths, ...Array.from({ length: 300 }, (_, index) => `d${index % 7}/f${index}`)];
    const resources = paths.map((path, index) =>
      buildInlineFile(`/workspace/new/${path}`, content, { mode: index % 2 ? "0600" : "0755" }),
    );
    session = await berth.createReadySession({ config: { image: LAB.userImage }, resources });
  });

  test("mounts them in one step", () => {
    expect(session.steps.filter(({ kind }) => kind === "resource")).toMatchObject([{ name: "mount 303 files" }]);
  });

  test("applies each file's mode", async () => {
    expect([await countFiles("-type f -perm 600"), await countFiles("-type f -perm 755")]).toEqual(["151", "152"]);
  });

  test("makes the session's user their owner", async () => {
    expect(await countFiles("! -user 1000")).toBe("0");
  });

  test("preserves every byte", async () => {
    const command = "find new -type f -exec sha256sum {} + | tr -d '\\\\' | cut -c1-64 | sort -u";
    expect(await berth.runShell(session, command)).toBe(createHash("sha256").update(content).digest("hex"));
  });
});

test.concurrent("produces the same sandbox after a miss, after a hit and with caching disabled", async () => {
  const stageScript = `mkdir tools; echo "$SHARED \${SESSION_ONLY-unset}" >output; chmod 640 output
    echo appended >>input; sleep 601 &
    echo FROM_STAGE=1 >>"$BERTH_ENV"; echo ORDER=stage >>"$BERTH_ENV"; echo "$PWD/tools" >>"$BERTH_PATH"`;
  const environment = await createTestEnvironment(berth, {
    user: "4321",
    env: { SHARED: "environment" },
    resources: [buildInlineFile("/workspace/input", "original\n")],
    setup_commands: [buildCachedStep(stageScript), 'echo "ORDER=$ORDER,session" >>"$BERTH_ENV"'],
  });
  const inspectScript = `cat output input; stat -c '%n %u %a' . *
    echo "$SHARED $SESSION_ONLY $FROM_STAGE $ORDER \${PATH%%:*}"
    cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -c 'sleep 60[1]' || :`;
  for (const [status, cache_ttl_seconds] of [["miss"], ["hit"], ["off", 0]]) {
    const session = await berth.createReadySession({
      ...environment,
      config: { cache_ttl_seconds, env: { SHARED: "override", SESSION_ONLY: status } },
    });
    expect(session.cache?.status).toBe(status);
    expect((await berth.runShell(session, inspectScript)).split("\n")).toEqual([
      "environment unset",
      "original",
      "appended",
      ". 4321 755",
      "input 4321 644",
      "output 4321 640",
      "tools 4321 755",
      `override ${status} 1 stage,session /workspace/tools`,
      "0",
    ]);
  }
});

test.concurrent("runs a stage uncached on an image that declares a volume", async () => {
  const image = await deriveImage(berth, "volume", "VOLUME /data");
  const session = await berth.createReadySession(
    buildSessionRequest([buildCachedStep("echo written >/data/file")], { image }),
  );
  expect(session.cache).toMatchObject({ status: "off", ...buildMissReason("not_cacheable", "/data") });
  expect(await berth.runShell(session, "cat /data/file")).toBe("written");
});

test.concurrent("rebuilds a stage whose image was removed externally", async () => {
  const request = buildSessionRequest([buildRandomValueStep("removed")]);
  const firstSession = await berth.createReadySession(request);
  const imageId = await getSandboxImageId(berth, firstSession);
  await deleteSessionAndWait(berth, firstSession);
  await runDocker(["rmi", imageId]);
  const secondSession = await berth.createReadySession(request);
  expect(secondSession.cache).toMatchObject({ status: "miss", ...buildMissReason("evicted") });
  expect(await berth.runShell(secondSession, "ls /removed")).toBe("/removed");
});

test.concurrent.each([0, 60])(
  "kills a cached step's daemon when the step ends, with cache_ttl_seconds %i",
  async (cache_ttl_seconds) => {
    const startDaemon =
      "(setsid sh -c 'echo $$ >/pid; exec sleep 600' >/dev/null 2>&1 &); until [ -s /pid ]; do sleep 0.05; done";
    const assertDaemonKilled = 'test "$(cut -d" " -f3 "/proc/$(cat /pid)/stat" 2>/dev/null)" != S';
    const session = await berth.createSessionAndWait(
      buildSessionRequest([buildCachedStep(startDaemon), buildCachedStep(assertDaemonKilled)], { cache_ttl_seconds }),
    );
    expect(session).toMatchObject({ phase: "ready", error: null });
  },
);

test.concurrent("applies a group membership that a step adds to later steps and commands", async () => {
  const addGroupStep = { command: 'echo "extra:x:4242:$(id -un 1000)" >>/etc/group', user: "root" };
  const session = await berth.createReadySession(
    buildSessionRequest(["true", addGroupStep, "id -G"], { image: LAB.userImage }),
  );
  expect(await berth.getStepLog(session, "setup-2")).toContain("4242");
  expect(await berth.runShell(session, "id -G")).toContain("4242");
});
