/** Stored formats of a sandbox's image and of the commands that run in it. */
import { z } from "zod";
import { stringListSchema, stringMapSchema } from "./common.ts";
import { StoredFormat, type StoredValue } from "./format.ts";

/** An image as the engine resolved it. */
export const imageInfoFormat = new StoredFormat(
  "image info",
  z.strictObject({
    /** Empty for a provider without images. */
    digest: z.string(),
    sizeBytes: z.number(),
    /** The directories that the image declares as volumes. A disk limit does not cover them. */
    volumes: stringListSchema,
    env: stringMapSchema,
    user: z.string(),
    workdir: z.string(),
    /** The `devcontainer.metadata` label. */
    devcontainerMetadata: z.string().optional(),
  }),
);

export const runIdFormat = new StoredFormat("run ID", z.strictObject({ name: z.string(), user: z.string() }));

/** Identifies a run in a sandbox's run journal: the name of its directory, and the user who owns it. */
export type RunId = StoredValue<typeof runIdFormat>;

export const exitStatusFormat = new StoredFormat(
  "exit status",
  z.strictObject({ code: z.number(), timedOut: z.boolean(), oomKilled: z.boolean() }),
);

export const processDetailsFormat = new StoredFormat(
  "process details",
  z.strictObject({
    command: z.string(),
    args: stringListSchema.nullable(),
    /** The values of the process's own credentials, which are masked in its output. */
    secrets: stringListSchema,
  }),
);

/** The confidential part of a process's record. */
export type ProcessDetails = StoredValue<typeof processDetailsFormat>;
