import { z } from "zod";
import { archivableTimestampFields, createIdentityFields, stringMapSchema } from "./common.ts";

export const vaultResponseSchema = z
  .strictObject({
    ...createIdentityFields("vault"),
    display_name: z.string(),
    metadata: stringMapSchema,
    ...archivableTimestampFields,
  })
  .meta({ id: "Vault" });

export type VaultResponse = z.output<typeof vaultResponseSchema>;

export const vaultDeletedResponseSchema = z.strictObject({
  ...createIdentityFields("vault_deleted"),
  vault_id: z.string(),
});

/** A credential without its `secret_value`, which no route returns. */
export const credentialResponseSchema = z
  .strictObject({
    ...createIdentityFields("vault_credential"),
    vault_id: z.string(),
    display_name: z.string().nullable(),
    auth: z.strictObject({
      type: z.literal("environment_variable"),
      secret_name: z.string(),
      networking: z.union([
        z.strictObject({ type: z.literal("unrestricted") }),
        z.strictObject({ type: z.literal("limited"), allowed_hosts: z.array(z.string()) }),
      ]),
      injection_location: z.strictObject({ header: z.boolean(), body: z.boolean() }),
    }),
    metadata: stringMapSchema,
    ...archivableTimestampFields,
  })
  .meta({ id: "Credential" });

export type CredentialResponse = z.output<typeof credentialResponseSchema>;

export const credentialDeletedResponseSchema = z.strictObject({
  ...createIdentityFields("vault_credential_deleted"),
  vault_credential_id: z.string(),
});
