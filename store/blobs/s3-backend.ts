import type { Readable } from "node:stream";
import {
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  NoSuchKey,
  S3Client,
  S3ServiceException,
} from "@aws-sdk/client-s3";
import { Upload } from "@aws-sdk/lib-storage";
import { StoreUnavailableError } from "../../core/errors.ts";
import { MiB } from "../../core/limits.ts";
import type { BlobBackend } from "./backend.ts";

/** Bounds an upload's memory to `queueSize` parts in flight plus the part that is being buffered. */
const MULTIPART_OPTIONS = { partSize: 8 * MiB, queueSize: 2 };

const PROBE_TIMEOUT_MS = 10_000;

/** Returns true if the bucket, its region or the credentials are wrong, so that a retry cannot succeed. */
function isConfigurationError(error: Error): boolean {
  if (!(error instanceof S3ServiceException)) return error.name === "CredentialsProviderError";
  return [301, 400, 401, 403, 404].includes(error.$metadata.httpStatusCode ?? 0);
}

/** Stores each blob as an object in an S3-compatible bucket. */
export class S3BlobBackend implements BlobBackend {
  readonly #client: S3Client;
  readonly #bucket: string;
  readonly #keyPrefix: string;

  private constructor(client: S3Client, bucket: string, keyPrefix: string) {
    this.#client = client;
    this.#bucket = bucket;
    this.#keyPrefix = keyPrefix;
  }

  /**
   * Opens the bucket of an `s3://BUCKET/PREFIX` URL. Throws if the server rejects the configuration, but not if it is
   * unavailable, so that an outage does not prevent Berth from starting.
   */
  static async open(url: string, endpoint: string | undefined): Promise<S3BlobBackend> {
    const region = process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || "us-east-1";
    const client = new S3Client({
      region,
      endpoint,
      forcePathStyle: endpoint !== undefined,
      // Some S3-compatible servers lack the newer checksums, and a blob's authentication tag already detects
      // corruption.
      requestChecksumCalculation: "WHEN_REQUIRED",
      responseChecksumValidation: "WHEN_REQUIRED",
      requestHandler: {
        connectionTimeout: 5000,
        socketTimeout: 60_000,
        // With a socket limit, slow downloads would block the steps that need a file.
        httpAgent: { maxSockets: Number.POSITIVE_INFINITY },
        httpsAgent: { maxSockets: Number.POSITIVE_INFINITY },
      },
    });
    const [bucket = "", ...prefixSegments] = url.slice("s3://".length).split("/").filter(Boolean);
    const keyPrefix = prefixSegments.map((segment) => `${segment}/`).join("");
    const probe = new ListObjectsV2Command({ Bucket: bucket, Prefix: keyPrefix, MaxKeys: 1 });
    await client.send(probe, { abortSignal: AbortSignal.timeout(PROBE_TIMEOUT_MS) }).catch((error: Error) => {
      if (!isConfigurationError(error)) return;
      throw new Error(`BERTH_BLOB_URL: cannot use the bucket ${bucket} in ${region}: ${error.message}`);
    });
    return new S3BlobBackend(client, bucket, keyPrefix);
  }

  async put(id: string, content: Readable): Promise<void> {
    const params = { ...this.#getLocation(id), Body: content };
    try {
      await new Upload({ client: this.#client, params, ...MULTIPART_OPTIONS }).done();
    } catch (error) {
      throw error === content.errored ? error : new StoreUnavailableError("S3", error);
    }
  }

  async *get(id: string): AsyncGenerator<Buffer> {
    const location = this.#getLocation(id);
    try {
      const { Body } = await this.#client.send(new GetObjectCommand(location));
      yield* Body as Readable;
    } catch (error) {
      throw error instanceof NoSuchKey
        ? new Error(`S3 has no object ${location.Key}`)
        : new StoreUnavailableError("S3", error);
    }
  }

  async remove(id: string): Promise<void> {
    await this.#client.send(new DeleteObjectCommand(this.#getLocation(id))).catch((error) => {
      throw new StoreUnavailableError("S3", error);
    });
  }

  #getLocation(id: string) {
    return { Bucket: this.#bucket, Key: this.#keyPrefix + id };
  }
}
