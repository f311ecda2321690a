import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CreateBucketCommand, ListBucketsCommand, ListObjectsV2Command, S3Client } from "@aws-sdk/client-s3";
import { Daemon } from "./daemon.ts";
import { findFreePort } from "./ports.ts";
import type { EnvOverrides } from "./processes.ts";
import { MINIO_BIN } from "./server-binaries.ts";

const BUCKET = "berth";

/** An S3 server (MinIO) on 127.0.0.1, with one bucket. Its data persists across `stop` and `start`. */
export class S3Server extends Daemon {
  readonly endpoint: string;
  readonly client: S3Client;
  readonly rootDir: string;

  private constructor(address: string, rootDir: string) {
    const endpoint = `http://${address}`;
    const credentials = {
      accessKeyId: randomBytes(8).toString("hex"),
      secretAccessKey: randomBytes(16).toString("hex"),
    };
    const client = new S3Client({ endpoint, credentials, region: "us-east-1", forcePathStyle: true, maxAttempts: 1 });
    const env = {
      MINIO_ROOT_USER: credentials.accessKeyId,
      MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
      MINIO_BROWSER: "off",
      MINIO_UPDATE: "off",
    };
    const args = ["--address", address, "--certs-dir", join(rootDir, "certs"), join(rootDir, "data")];
    const isReady = async () => Boolean(await client.send(new ListBucketsCommand()));
    super([join(MINIO_BIN, "minio"), "server", ...args], env, isReady);
    this.endpoint = endpoint;
    this.client = client;
    this.rootDir = rootDir;
  }

  /** Starts a server and creates its bucket. */
  static async create(): Promise<S3Server> {
    const rootDir = mkdtempSync(join(tmpdir(), "berth-s3-"));
    const server = await new S3Server(`127.0.0.1:${await findFreePort()}`, rootDir).start();
    await server.client.send(new CreateBucketCommand({ Bucket: BUCKET }));
    return server;
  }

  /** Returns the settings with which Berth stores its blobs under a new key prefix on this server. */
  createPrefix(): EnvOverrides {
    return {
      BERTH_BLOB_URL: `s3://${BUCKET}/${randomBytes(6).toString("hex")}`,
      BERTH_S3_ENDPOINT: this.endpoint,
      AWS_ACCESS_KEY_ID: this.env.MINIO_ROOT_USER,
      AWS_SECRET_ACCESS_KEY: this.env.MINIO_ROOT_PASSWORD,
      AWS_EC2_METADATA_DISABLED: "true",
    };
  }

  /** Lists the object keys under `blobUrl`, which is a value of `BERTH_BLOB_URL`. */
  async listKeys(blobUrl = ""): Promise<string[]> {
    const Prefix = `${new URL(blobUrl).pathname.slice(1)}/`;
    const { Contents = [] } = await this.client.send(new ListObjectsV2Command({ Bucket: BUCKET, Prefix }));
    return Contents.map(({ Key = "" }) => Key);
  }

  async destroy(): Promise<void> {
    this.client.destroy();
    await this.stop();
    rmSync(this.rootDir, { recursive: true, force: true });
  }
}
