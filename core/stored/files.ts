/** Stored formats of uploaded files and artifacts. */
import { z } from "zod";
import { StoredFormat, type StoredValue } from "./format.ts";

export const blobKeyFormat = new StoredFormat(
  "blob key",
  z.strictObject({
    key: z.string(),
    nonce: z.string(),
    tag: z.string(),
    /** The digest of the plaintext. */
    sha256: z.string(),
    /** Whether the first bytes of the plaintext contain a CRLF line ending. */
    crlf: z.boolean(),
    /** Whether the plaintext starts with `#!`. */
    shebang: z.boolean(),
  }),
);

/** The AES-GCM parameters that decrypt a blob, and properties of its plaintext. All strings are hexadecimal. */
export type BlobKey = StoredValue<typeof blobKeyFormat>;

/** Maps the path of each regular file in an artifact to whether the file starts with `#!`. */
export const artifactFilesFormat = new StoredFormat("artifact files", z.record(z.string(), z.boolean()));
