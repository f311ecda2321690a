import { z } from "zod";
import { DENIAL_REASONS } from "../../network/policy.ts";

export const unrestrictedOrNonePolicySchema = z.strictObject({ type: z.enum(["unrestricted", "none"]) });

export const limitedPolicySchema = z.strictObject({
  type: z.literal("limited"),
  allowed_hosts: z.array(z.string()),
  allow_package_managers: z.boolean(),
});

export const networkingResponseSchema = z
  .union([unrestrictedOrNonePolicySchema, limitedPolicySchema])
  .meta({ id: "Networking" });

export const networkDenialResponseSchema = z.strictObject({
  host: z.string(),
  port: z.int().nullable().describe("Null if the DNS lookup was denied"),
  reason: z.enum(DENIAL_REASONS),
});
