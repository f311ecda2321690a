import type { Session } from "../../../core/schemas/responses/sessions.ts";
import type { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import {
  buildCachedStep,
  createTestEnvironment,
  listCommandStates,
  runEnvironmentBuild,
  startWithUpstream,
} from "./helpers.ts";
import type { MockUpstream } from "./mock-upstream.ts";

let berth: Installation;
let upstream: MockUpstream;
beforeAll(async () => {
  [berth, upstream] = await startWithUpstream();
});
afterAll(() => Promise.all([berth.destroy(), upstream.stop()]));

describe("a git resource in a stage", () => {
  const buildGitRequest = (resource: object, ...steps: object[]) =>
    buildSessionRequest(steps, { image: LAB.image, resources: [resource] });
  const runInNewSession = async (request: object, command: string) =>
    berth.runShell(await berth.createReadySession(request), command);

  describe("that a cached step has added files to", () => {
    let repository: ReturnType<MockUpstream["createRepository"]>;
    let request: object;
    beforeAll(async () => {
      repository = upstream.createRepository("updated");
      await repository.pushCommit("echo 1 >changed; echo 1 >removed; echo 1 >edited");
      request = buildGitRequest(repository.resource, buildCachedStep("echo stage >added; echo stage >edited"));
      await berth.createReadySession(request);
    });

    /** Returns a new session's commit, branch and files, and asserts that the session has a cache hit. */
    async function readCheckoutState(): Promise<string[]> {
      const session = await berth.createReadySession(request);
      expect(session.cache?.status).toBe("hit");
      return (await berth.runShell(session, "git rev-parse HEAD; git branch --show-current; grep . *")).split("\n");
    }

    test("keeps the step's changes when it is updated after a push", async () => {
      const commitId = await repository.pushCommit("echo 2 >changed; rm removed");
      expect(await readCheckoutState()).toEqual([commitId, "main", "added:stage", "changed:2", "edited:stage"]);
    });

    test("keeps the step's changes when it is updated after a force-push", async () => {
      const commitId = await repository.pushCommit("git update-ref -d HEAD; rm -f changed removed; echo 2 >renamed");
      expect(await readCheckoutState()).toEqual([commitId, "main", "added:stage", "edited:stage", "renamed:2"]);
    });
  });

  test("is not updated if a cached step switched its branch, detached HEAD, committed or deleted .git", async () => {
    const { resource, pushCommit } = upstream.createRepository("modified");
    await pushCommit("echo first >file");
    await pushCommit("echo second >file");
    const resources = ["/branched", "/detached", "/committed", "/no-git"].map((mount_path) => ({
      ...resource,
      mount_path,
    }));
    const script = `git -C /branched switch -qc work; git -C /detached checkout -q HEAD~; rm -r /no-git/.git
      cd /committed; echo patch >file; git -c user.name=test -c user.email=test@lab.test commit -qam patch`;
    const config = { image: LAB.image, resources, setup_commands: [buildCachedStep(script)] };
    const environment = await createTestEnvironment(berth, config);
    await runEnvironmentBuild(berth, environment);
    await pushCommit("echo third >file");
    const command = "git -C /branched branch --show-current; cat /{branched,detached,committed,no-git}/file";
    expect(await runInNewSession(environment, command)).toBe("work\nsecond\nfirst\npatch\nsecond");
  });

  describe("that gets a second cached step after a push", () => {
    let repository: ReturnType<MockUpstream["createRepository"]>;
    let request: object;
    let session: Session;
    beforeAll(async () => {
      repository = upstream.createRepository("extended");
      await repository.pushCommit("echo 1 >file");
      const firstStep = buildCachedStep('echo ORDER=first >>"$BERTH_ENV"');
      await berth.createReadySession(buildGitRequest(repository.resource, firstStep));
      await repository.pushCommit("echo 'echo ORDER=second >>$BERTH_ENV' >build.sh");
      request = buildGitRequest(repository.resource, firstStep, buildCachedStep("sh build.sh"));
      session = await berth.createReadySession(request);
    });

    test("is updated before the new step runs", () => {
      expect(listCommandStates(session)).toEqual(["cached", "succeeded"]);
    });

    test("is updated again for later sessions", async () => {
      await repository.pushCommit("echo 2 >file");
      expect(await runInNewSession(request, "echo $ORDER $(cat file)")).toBe("second 2");
    });
  });

  describe("whose owner a cached step has changed", () => {
    const readFileAndRootOwnedPaths = () => runInNewSession(request, "cat file; find . ! -uid 1000");
    let repository: ReturnType<MockUpstream["createRepository"]>;
    let request: object;
    beforeAll(async () => {
      repository = upstream.createRepository("chowned");
      await repository.pushCommit("echo 1 >file");
      request = buildGitRequest(repository.resource, buildCachedStep("chown -R 1000:1000 /workspace"));
      await berth.createReadySession(request);
    });

    test("keeps that owner when it is updated", async () => {
      await repository.pushCommit("echo 2 >file");
      expect(await readFileAndRootOwnedPaths()).toBe("2");
    });

    test("stays at the cached commit when the default branch is renamed", async () => {
      await repository.pushCommit("git branch -m trunk; echo 3 >file");
      expect(await readFileAndRootOwnedPaths()).toBe("1");
    });
  });

  test("cannot contain a writable host directory, which a checkout would overwrite", async () => {
    const resources = [
      { type: "git", url: "https://git.invalid/a.git", mount_path: "/workspace" },
      { ...berth.hostMount, mount_path: "/workspace/src" },
    ];
    const { status, body } = await berth.request("POST", "sessions", { config: {}, resources });
    expect([status, body.error.details.field]).toEqual([400, "resources[1].mount_path"]);
  });
});
