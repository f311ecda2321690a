import { z } from "zod";

export const reencryptResponseSchema = z.strictObject({
  reencrypted: z.int().describe("The number of values that were re-encrypted"),
});

export type ReencryptResponse = z.output<typeof reencryptResponseSchema>;

export const finishRestoreResponseSchema = z.strictObject({
  ended: z.int().describe("The number of sessions, builds and pooled sandboxes that were terminated"),
});

export type FinishRestoreResponse = z.output<typeof finishRestoreResponseSchema>;
