import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";
import { fileResponseSchema } from "../../../core/schemas/responses/files.ts";
import { Installation } from "../../support/installation.ts";
import { waitUntil } from "../../support/wait.ts";
import { collectIds, createAnthropicClient, matchSdkError } from "./sdk-helpers.ts";

let berth: Installation;
let files: Anthropic["beta"]["files"];

beforeAll(async () => {
  berth = await Installation.create();
  await berth.api.start();
  files = createAnthropicClient(berth).files;
});
afterAll(() => berth.destroy());

const uploadExpiringFile = (expires_in_seconds) => files.upload({ file: new File(["a"], "a"), expires_in_seconds });

async function createExpiredFile() {
  const { id } = await uploadExpiringFile(3600);
  berth.query("update files set expires_at = 1 where id = ?", id);
  return id;
}

test("returns an uploaded file's name, size and content", async () => {
  const content = randomBytes(3_000_000);
  const file = await berth.uploadFile(content, "résumé 1.bin");
  expect(file).toMatchObject({ type: "file", filename: "résumé 1.bin", size_bytes: content.length });
  expect(await berth.call("GET", `files/${file.id}`)).toEqual(file);
  expect(content.equals(Buffer.from(await (await files.download(file.id)).arrayBuffer()))).toBe(true);
});

test("removes a deleted file's blob", async () => {
  const { id } = await berth.uploadFile(randomBytes(3_000_000));
  const hasBlob = () => readdirSync(join(berth.dataDir, "blobs")).includes(id);
  expect(hasBlob()).toBe(true);
  expect(await berth.call("DELETE", `files/${id}`)).toEqual({ id, type: "file_deleted" });
  expect((await berth.request("GET", `files/${id}/content`)).status).toBe(404);
  await waitUntil("the blob is removed", () => !hasBlob());
});

test("filters the list by ids", async () => {
  const [file] = [await berth.uploadFile("a"), await berth.uploadFile("b")];
  expect(await collectIds(files.list({ ids: [file.id, "file_absent"] }))).toEqual([file.id]);
});

test("sets expires_at from expires_in_seconds", async () => {
  const { expires_at, created_at } = fileResponseSchema.parse(await uploadExpiringFile(3600));
  expect(Date.parse(expires_at) - Date.parse(created_at)).toBe(3_600_000);
});

test("rejects expires_in_seconds below 3600", async () => {
  await expect(uploadExpiringFile(10)).rejects.toMatchObject(
    matchSdkError(400, "expires_in_seconds: must be at least 3600"),
  );
});

test("does not serve an expired file", async () => {
  await expect(files.download(await createExpiredFile())).rejects.toBeInstanceOf(Anthropic.NotFoundError);
});

test("purges expired files when another file is deleted", async () => {
  const otherFile = await uploadExpiringFile(3600);
  const expiredFileId = await createExpiredFile();
  await files.delete(otherFile.id);
  expect(berth.query("select id from files where id = ?", expiredFileId)).toEqual([]);
});
