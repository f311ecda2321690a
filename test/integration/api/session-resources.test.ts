import Anthropic from "@anthropic-ai/sdk";
import { execResultResponseSchema } from "../../../core/schemas/responses/processes.ts";
import { sessionResourceResponseSchema } from "../../../core/schemas/responses/resources.ts";
import { type Session, sessionResponseSchema } from "../../../core/schemas/responses/sessions.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { collectIds, createAnthropicClient, matchSdkError } from "./sdk-helpers.ts";

let berth: Installation;
let beta: Anthropic["beta"];

beforeAll(async () => {
  berth = await Installation.start();
  beta = createAnthropicClient(berth);
});
afterAll(() => berth.destroy());

describe("file resources", () => {
  const buildFileResource = (file_id, mount_path?) => ({ type: "file", file_id, mount_path });
  let initialFileId: string;
  let addedFileId: string;
  let session: Session;
  let addedResource: Anthropic.Beta.Sessions.BetaManagedAgentsFileResource;

  beforeAll(async () => {
    initialFileId = (await berth.uploadFile("initial\n")).id;
    addedFileId = (await berth.uploadFile("added\n")).id;
    const resources = [buildFileResource(initialFileId, "/workspace/-a b")];
    session = await berth.createSession({ config: { image: LAB.busyboxImage }, resources });
    addedResource = await beta.sessions.resources.add(session.id, buildFileResource(addedFileId));
  });

  test("can be added immediately after the session is created", async () => {
    expect(await berth.runShell(session, `cat ./-a* ${addedResource.mount_path}`)).toBe("initial\nadded");
  });

  test("are mounted in /mnt/session/uploads by default", () => {
    expect(sessionResourceResponseSchema.parse(addedResource).mount_path).toBe(`/mnt/session/uploads/${addedFileId}`);
  });

  test("cannot be added at a mount_path that is in use", async () => {
    const request = beta.sessions.resources.add(session.id, buildFileResource(addedFileId));
    await expect(request).rejects.toMatchObject(matchSdkError(400, "mount_path: is taken"));
  });

  test("cannot be added at the path of a directory", async () => {
    const request = beta.sessions.resources.add(session.id, buildFileResource(addedFileId, "/workspace"));
    await expect(request).rejects.toMatchObject(matchSdkError(400, "mount_path: "));
  });

  test("are listed in the order of their creation", async () => {
    const ids = await collectIds(beta.sessions.resources.list(session.id, { limit: 1 }));
    expect(ids).toEqual([session.resources[0].id, addedResource.id]);
  });

  test("are listed as files with scope_id", async () => {
    expect(await collectIds(beta.files.list({ scope_id: session.id }))).toEqual([addedFileId, initialFileId]);
  });

  describe("that are deleted", () => {
    beforeAll(() => beta.sessions.resources.delete(session.resources[0].id, { session_id: session.id }));

    test("are removed from the sandbox", async () => {
      expect(execResultResponseSchema.parse(await berth.exec(session, "ls"))).toMatchObject({
        exit_code: 0,
        stdout: "",
      });
    });

    test("are removed from the session", async () => {
      const request = beta.sessions.resources.retrieve(session.resources[0].id, { session_id: session.id });
      await expect(request).rejects.toBeInstanceOf(Anthropic.NotFoundError);
      expect(sessionResponseSchema.parse(await berth.getSession(session)).resources).toEqual([addedResource]);
    });
  });
});

describe("a git resource's updated authorization_token", () => {
  const repository = { type: "git", url: "http://git.lab.test/private.git", authorization_token: "made-up-stale" };
  const updateToken = ({ id, resources }) =>
    beta.sessions.resources.update(resources[0].id, { session_id: id, authorization_token: LAB.gitToken });
  let updatedResource: object;
  let retriedSession: Session;

  beforeAll(async () => {
    const session = await berth.createSessionAndWait({ config: {}, resources: [repository] });
    expect(sessionResponseSchema.parse(session)).toMatchObject({ phase: "failed", error: { step_id: "resource-0" } });
    updatedResource = await updateToken(session);
    const resolution = { action: "retry", step_id: "resource-0", attempt: 1 };
    retriedSession = await berth.call("POST", `sessions/${session.id}/resolve?wait=100`, resolution);
  });

  test("is used when a failed clone is retried", async () => {
    expect(retriedSession.phase).toBe("ready");
    expect((await berth.exec(retriedSession, "test -d private/.git")).exit_code).toBe(0);
  });

  test("is omitted from the response", () => {
    expect(JSON.stringify(updatedResource)).not.toContain(LAB.gitToken);
  });

  test("is masked in command output", async () => {
    expect(await berth.runShell(retriedSession, `echo ${LAB.gitToken}`)).toBe("***");
  });

  test("is rejected for a resource of the cached stage", async () => {
    const session = await berth.createSession({ config: { resources: [repository] } });
    await expect(updateToken(session)).rejects.toMatchObject(matchSdkError(400, "authorization_token: applies only"));
  });
});
