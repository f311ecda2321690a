/** Schemas and formats that stored values of several domains share. */
import { z } from "zod";
import { StoredFormat, type StoredValue } from "./format.ts";

export const stringListSchema = z.array(z.string());
export const stringMapSchema = z.record(z.string(), z.string());

/** The key-value pairs that a caller attaches to a session, an environment, a vault or a credential. */
export const metadataFormat = new StoredFormat("metadata", stringMapSchema);
export type Metadata = StoredValue<typeof metadataFormat>;

/** The branch, tag or commit at which a repository is cloned. */
export const storedCheckoutSchema = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("branch"), name: z.string() }),
  z.strictObject({ type: z.literal("commit"), sha: z.string() }),
]);
