/** Stored formats of network policies. */
import { z } from "zod";
import { stringListSchema } from "./common.ts";
import { StoredFormat } from "./format.ts";

export const networkingFormat = new StoredFormat(
  "network policy",
  z.discriminatedUnion("type", [
    z.strictObject({ type: z.enum(["unrestricted", "none"]) }),
    z.strictObject({
      type: z.literal("limited"),
      allowed_hosts: stringListSchema,
      allow_package_managers: z.boolean(),
    }),
  ]),
);

/** Rules for an allow list: the hosts that an artifact names, or the package registries that an image uses. */
export const hostListFormat = new StoredFormat("host list", stringListSchema);
