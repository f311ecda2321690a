/** The schemas of the files, repositories, host directories and artifacts that a session can mount. */
import { z } from "zod";
import { absolutePathSchema, base64Schema, createLineSchema, fileModeSchema, mountPathSchema } from "./fields.ts";

const fileResourceSchema = z
  .strictObject({
    type: z.literal("file"),
    file_id: createLineSchema(128).nullish(),
    data: base64Schema.nullish(),
    mount_path: mountPathSchema.nullish(),
    mode: fileModeSchema.nullish(),
  })
  .refine(({ file_id, data }) => (file_id == null) !== (data == null), {
    path: ["file_id"],
    error: "exactly one of file_id and data is required",
  })
  .refine(({ data, mount_path }) => data == null || mount_path != null, {
    path: ["mount_path"],
    error: "is required with data",
  });

const repositoryUrlSchema = createLineSchema(2048)
  .refine((value) => /^(https?|git):\/\/\S+$/.test(value) && URL.canParse(value), {
    error: "must be an https://, http:// or git:// URL",
    abort: true,
  })
  .refine((value) => {
    const { username, password, search } = new URL(value);
    return !username && !password && !search;
  }, "must not contain credentials or a query string; pass a token in authorization_token");

const checkoutSchema = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("branch"),
    name: createLineSchema(255).regex(/^[^-\s~^:?*[\\][^\s~^:?*[\\]*$/, "must be the name of a branch or tag"),
  }),
  z.strictObject({
    type: z.literal("commit"),
    sha: z.string().regex(/^[0-9a-f]{7,64}$/i, "must be 7 to 64 hexadecimal digits"),
  }),
]);

const repositoryResourceSchema = z
  .strictObject({
    type: z.enum(["git", "github_repository"]),
    url: repositoryUrlSchema,
    checkout: checkoutSchema.nullish(),
    authorization_token: createLineSchema(8192).nullish(),
    credential_id: createLineSchema(128).nullish(),
    mount_path: mountPathSchema.nullish(),
  })
  .refine(({ authorization_token, credential_id }) => !(authorization_token && credential_id), {
    path: ["credential_id"],
    error: "cannot be combined with authorization_token",
  });

const directoryResourceSchema = z.strictObject({
  type: z.literal("directory"),
  host_path: absolutePathSchema,
  mount_path: mountPathSchema,
  access: z.enum(["ro", "rw"]).nullish(),
});

const artifactResourceSchema = z.strictObject({
  type: z.literal("artifact"),
  artifact_id: createLineSchema(128),
  mount_path: mountPathSchema,
});

export const resourceSchema = z.discriminatedUnion("type", [
  fileResourceSchema,
  repositoryResourceSchema,
  directoryResourceSchema,
  artifactResourceSchema,
]);

export type Resource = z.output<typeof resourceSchema>;
export type Checkout = z.output<typeof checkoutSchema>;
