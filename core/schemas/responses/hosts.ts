import { z } from "zod";
import { createIdentityFields, timestampSchema } from "./common.ts";

export const hostResponseSchema = z
  .strictObject({
    ...createIdentityFields("host"),
    name: z.string(),
    state: z.enum(["active", "cordoned", "draining"]),
    online: z.boolean(),
    capacity: z.int(),
    sandboxes: z.int(),
    disk_limits: z.boolean().describe("Whether the host's engine can enforce limits.disk"),
    last_seen_at: timestampSchema,
  })
  .meta({ id: "Host" });

export type Host = z.output<typeof hostResponseSchema>;
export type HostState = Host["state"];
