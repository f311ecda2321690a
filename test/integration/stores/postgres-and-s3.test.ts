/** The S3 blob backend, and an installation with several replicas on PostgreSQL and S3. */
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { ListMultipartUploadsCommand } from "@aws-sdk/client-s3";
import { KiB, MiB } from "../../../core/limits.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { readSettings } from "../../../platform/config/settings.ts";
import { BlobStore, openBlobStore } from "../../../store/blobs/blob-store.ts";
import { S3BlobBackend } from "../../../store/blobs/s3-backend.ts";
import { AgentClient } from "../../support/agent-client.ts";
import { createGate } from "../../support/gates.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import type { EnvOverrides } from "../../support/processes.ts";
import { MINIO_BIN, POSTGRES_BIN } from "../../support/server-binaries.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { StoreServers } from "../../support/store-servers.ts";
import { openStream } from "../../support/streams.ts";
import { waitUntil } from "../../support/wait.ts";
import { computeSha256, createFailingStream, declareBlobStoreTests } from "../../unit/store/blob-store-contract.ts";
import { TruncatingProxy } from "./truncating-proxy.ts";

/** The number of attempts that the AWS SDK makes before it returns an error to Berth. */
const MAX_SDK_ATTEMPTS = 3;

const describeWithServers = POSTGRES_BIN && MINIO_BIN ? describe : describe.skip;

const buildFileResource = (fileId: string) => ({ type: "file", file_id: fileId, mount_path: "/input" });

let servers: StoreServers;
beforeAll(async () => {
  servers = await StoreServers.create();
  // The AWS SDK reads its credentials from this process's environment.
  for (const [name, value] of Object.entries(servers.s3.createPrefix()))
    if (name.startsWith("AWS_")) process.env[name] = value;
});
afterAll(() => servers.destroy());

describeWithServers("the blob store on S3", () => {
  let backend: S3BlobBackend;
  beforeAll(async () => {
    backend = await S3BlobBackend.open("s3://berth/a/b/", servers.s3.endpoint);
  });

  const openWithEnv = (env: EnvOverrides = {}) => openBlobStore(readSettings({ ...servers.s3.createPrefix(), ...env }));

  declareBlobStoreTests(() => backend, "has no object");

  test("aborts the multipart upload when the source stream fails", async () => {
    const sourceError = new Error("the client disconnected");
    await expect(new BlobStore(backend).write("aborted", createFailingStream(sourceError))).rejects.toBe(sourceError);
    const listCommand = new ListMultipartUploadsCommand({ Bucket: "berth", Prefix: "a/b/aborted" });
    const { Uploads: uploads = [] } = await servers.s3.client.send(listCommand);
    expect(uploads).toEqual([]);
  });

  test("fails to open a bucket that does not exist", async () => {
    await expect(openWithEnv({ BERTH_BLOB_URL: "s3://missing" })).rejects.toThrow(
      "BERTH_BLOB_URL: cannot use the bucket missing",
    );
  });

  test("fails to open with an incorrect secret access key", async () => {
    const replacedEnv = jest.replaceProperty(process.env, "AWS_SECRET_ACCESS_KEY", "incorrect");
    await expect(openWithEnv().finally(() => replacedEnv.restore())).rejects.toThrow(/BERTH_BLOB_URL: .*signature/);
  });
});

describeWithServers("two API replicas and a worker that share only PostgreSQL and S3", () => {
  /** Carries the worker's S3 requests. */
  let s3Proxy: TruncatingProxy;
  /** The installation, as a client of the first replica. */
  let berth: Installation;
  let secondReplica: Installation;
  beforeAll(async () => {
    s3Proxy = await TruncatingProxy.start(servers.s3.endpoint);
    berth = await Installation.create({ ...(await servers.createStore()), BERTH_DEFAULT_IMAGE: LAB.busyboxImage });
    secondReplica = berth.withReplica(await berth.addReplica());
    const daemons = [...berth.replicas, berth.addWorker({ BERTH_S3_ENDPOINT: s3Proxy.url })];
    for (const [index, daemon] of daemons.entries())
      daemon.env = { ...daemon.env, BERTH_DATA_DIR: join(berth.rootDir, `data-${index}`) };
    await Promise.all(daemons.map((daemon) => daemon.start()));
  });
  afterAll(async () => {
    await berth.destroy();
    s3Proxy.stop();
  });

  describe("after PostgreSQL restarts during a step", () => {
    let fileId: string;
    let session: Session;
    let eventStream: Awaited<ReturnType<typeof openStream>>;
    let logStream: Awaited<ReturnType<typeof openStream>>;
    let longPollResult: Session;
    beforeAll(async () => {
      fileId = (await berth.uploadFile("from S3\n")).id;
      const gate = createGate(berth, "step-gate");
      const command = `echo started >>/host/starts; cat /input; ${gate.waitCommand}; echo finished`;
      const resources = [berth.hostMount, buildFileResource(fileId)];
      session = await berth.createSession(buildSessionRequest([{ name: "gated", command }], {}, { resources }));
      eventStream = await openStream(secondReplica, `sessions/${session.id}/events/stream`);
      logStream = await openStream(secondReplica, `sessions/${session.id}/steps/gated/logs?follow=true`);
      await waitUntil("the second replica streams the log", () => logStream.text === "from S3\n");
      const pendingLongPoll = secondReplica.getSession(session, 110);

      await servers.postgres.stop();
      gate.open();
      await servers.postgres.start();
      longPollResult = await pendingLongPoll;
    });

    test("complete a long poll that started before the restart", () => {
      expect(longPollResult.phase).toBe("ready");
    });

    test("complete a log stream that started before the restart", async () => {
      expect(await logStream.completeText).toBe("from S3\nfinished\n");
    });

    test("run the step once", () => {
      expect(berth.readHostLines("starts")).toEqual(["started"]);
    });

    test("serve a process that was started through the other replica", async () => {
      const [firstAgent, secondAgent] = [
        new AgentClient(berth, session.id),
        new AgentClient(secondReplica, session.id),
      ];
      const gate = createGate(berth, "process-gate");
      const request = { command: `echo started; ${gate.waitCommand}; exit 3` };
      // The request is retried, because the replica or the worker may still be reconnecting to PostgreSQL.
      const processId = await waitUntil("the process is started", async () => {
        return (await firstAgent.request("POST", "processes", request, { "idempotency-key": "process" })).body.id;
      });
      await secondAgent.waitForOutput(processId, "started");
      const pendingReport = secondAgent.waitForProcess(processId);
      gate.open();
      expect(await pendingReport).toMatchObject({ state: "exited", exit_code: 3 });
    });

    test("serve a file that was uploaded through the other replica", async () => {
      expect(await secondReplica.call("GET", `files/${fileId}/content`)).toBe("from S3\n");
    });

    describe("and the file and then the session are deleted", () => {
      const listBlobKeys = () => servers.s3.listKeys(berth.env.BERTH_BLOB_URL);
      let blobKeysBeforeSessionDelete: string[];
      beforeAll(async () => {
        await secondReplica.call("DELETE", `files/${fileId}`);
        blobKeysBeforeSessionDelete = await listBlobKeys();
        await berth.call("DELETE", `sessions/${session.id}`);
      });

      test("have streamed each event once, in order", async () => {
        const streamedIds = [...(await eventStream.completeText).matchAll(/^id: (.*)$/gm)].map(([, id]) => id);
        expect(streamedIds).toEqual((await berth.listEvents(session)).map(({ id }) => id));
      });

      test("remove the file's blob only after the session has ended", async () => {
        expect(blobKeysBeforeSessionDelete).toEqual([expect.stringContaining(fileId)]);
        await waitUntil("the blob is removed", async () => (await listBlobKeys()).length === 0);
      });
    });
  });

  test.each([
    ["before the response", KiB, 0],
    ["in the middle of a large file", MiB, 200 * KiB],
  ])("retry a file step if S3 closes the connection %s", async (_, fileSize, maxResponseBytes) => {
    const content = randomBytes(fileSize);
    const file = await berth.uploadFile(content);
    Object.assign(s3Proxy, { maxResponseBytes, truncationCount: 0 });
    const session = await berth.createSession({ config: {}, resources: [buildFileResource(file.id)] });
    await waitUntil("the step is retried", () => s3Proxy.truncationCount > MAX_SDK_ATTEMPTS);
    s3Proxy.maxResponseBytes = Number.POSITIVE_INFINITY;
    expect(await secondReplica.getSession(session, 110)).toMatchObject({ phase: "ready" });
    expect(await secondReplica.runShell(session, "sha256sum </input")).toContain(computeSha256(content));
  });
});
