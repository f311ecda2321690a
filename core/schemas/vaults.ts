/** Request schemas for vaults and their credentials. */
import { z } from "zod";
import { MAX } from "../limits.ts";
import { hostRuleSchema } from "./config.ts";
import {
  createLineSchema,
  createTextSchema,
  createUnsupportedFieldSchema,
  createUnsupportedVariantSchema,
  envNameSchema,
  metadataInputSchema,
  metadataPatchSchema,
} from "./fields.ts";

const displayNameSchema = createLineSchema(255);
const secretValueSchema = createTextSchema(MAX.credentialBytes).min(1);

const credentialNetworkingSchema = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("unrestricted") }),
  z.strictObject({ type: z.literal("limited"), allowed_hosts: z.array(hostRuleSchema).max(16) }),
]);

const environmentVariableAuthSchema = z.strictObject({
  type: z.literal("environment_variable"),
  secret_name: envNameSchema,
  secret_value: secretValueSchema,
  networking: credentialNetworkingSchema.nullish(),
  injection_location: createUnsupportedFieldSchema(
    "is not supported: the sandbox receives the real value, not a placeholder",
  ),
});

const labelFields = { display_name: displayNameSchema.nullish(), metadata: metadataInputSchema.nullish() };

export const createVaultSchema = z.strictObject({ ...labelFields, display_name: displayNameSchema });

export const createCredentialSchema = z.strictObject({
  ...labelFields,
  auth: z.discriminatedUnion("type", [
    environmentVariableAuthSchema,
    createUnsupportedVariantSchema("static_bearer"),
    createUnsupportedVariantSchema("mcp_oauth"),
  ]),
});

export const updateVaultSchema = z.strictObject({ ...labelFields, metadata: metadataPatchSchema.nullish() });

export const updateCredentialSchema = updateVaultSchema.extend({
  auth: z
    .strictObject({
      type: z.literal("environment_variable"),
      secret_value: secretValueSchema.nullish(),
      networking: credentialNetworkingSchema.nullish(),
    })
    .nullish(),
});

export type CreateVaultRequest = z.output<typeof createVaultSchema>;
export type UpdateVaultRequest = z.output<typeof updateVaultSchema>;
export type CreateCredentialRequest = z.output<typeof createCredentialSchema>;
export type UpdateCredentialRequest = z.output<typeof updateCredentialSchema>;
