/** Resources as responses show them: without `authorization_token` or inline `data`. */
import { z } from "zod";
import { createIdentityFields, timestampSchema } from "./common.ts";

const checkoutSchema = z.union([
  z.strictObject({ type: z.literal("branch"), name: z.string() }),
  z.strictObject({ type: z.literal("commit"), sha: z.string() }),
]);

/** Returns the union of all resource types, with `commonFields` added to each. */
const createResourceUnionSchema = <Fields extends z.ZodRawShape>(commonFields: Fields) =>
  z.union([
    z.strictObject({ type: z.literal("file"), file_id: z.string().nullable(), mode: z.string(), ...commonFields }),
    z.strictObject({
      type: z.enum(["git", "github_repository"]),
      url: z.string(),
      checkout: checkoutSchema.nullable(),
      ...commonFields,
    }),
    z.strictObject({ type: z.literal("artifact"), artifact_id: z.string(), ...commonFields }),
    z.strictObject({
      type: z.literal("directory"),
      host_path: z.string(),
      access: z.enum(["ro", "rw"]),
      ...commonFields,
    }),
  ]);

/** A resource in an environment's config. */
export const resourceViewSchema = createResourceUnionSchema({ mount_path: z.string() });

export type ResourceView = z.output<typeof resourceViewSchema>;

export const sessionResourceResponseSchema = createResourceUnionSchema({
  mount_path: z.string(),
  id: z.string(),
  created_at: timestampSchema,
  updated_at: timestampSchema,
}).meta({ id: "Resource" });

export type SessionResourceResponse = z.output<typeof sessionResourceResponseSchema>;

export const sessionResourceDeletedResponseSchema = z.strictObject({
  ...createIdentityFields("session_resource_deleted"),
  session_resource_id: z.string(),
});
