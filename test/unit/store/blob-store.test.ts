import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readSettings } from "../../../platform/config/settings.ts";
import { openBlobStore } from "../../../store/blobs/blob-store.ts";
import { DiskBlobBackend } from "../../../store/blobs/disk-backend.ts";
import { declareBlobStoreTests } from "./blob-store-contract.ts";

describe("the blob store on disk", () => {
  let directory: string;
  beforeAll(() => {
    directory = mkdtempSync(join(tmpdir(), "berth-blobs-"));
  });
  afterAll(() => rmSync(directory, { recursive: true }));

  declareBlobStoreTests(() => new DiskBlobBackend(directory), "ENOENT");
});

test("rejects BERTH_S3_ENDPOINT without BERTH_BLOB_URL", async () => {
  const settings = readSettings({ BERTH_S3_ENDPOINT: "http://s3.invalid", BERTH_BLOB_URL: "" });
  await expect(openBlobStore(settings)).rejects.toThrow("BERTH_S3_ENDPOINT: needs BERTH_BLOB_URL");
});
