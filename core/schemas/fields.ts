/** Schemas for the fields that several requests share. */
import { z } from "zod";
import { BERTH_DIR, isPathWithin, resolvePath } from "../exec/paths.ts";
import { GiB, KiB, MAX, MiB } from "../limits.ts";

const utf8Encoder = new TextEncoder();

export const getUtf8ByteLength = (value: string) => utf8Encoder.encode(value).length;

/** Returns a schema that accepts only null or a missing field, and rejects any other value with `cause`. */
export const createUnsupportedFieldSchema = (cause: string) => z.null({ error: cause }).optional();

/** Returns a member of a discriminated union that rejects its `type` as unsupported. */
export const createUnsupportedVariantSchema = <Type extends string>(type: Type) =>
  z.looseObject({ type: z.literal(type) }).transform((_, context) => {
    context.addIssue({ code: "custom", path: ["type"], message: `"${type}" is not supported yet` });
    return z.NEVER;
  });

/** Returns a schema for a string of at most `maxBytes` of UTF-8, without NUL characters. */
export const createTextSchema = (maxBytes: number) =>
  z
    .string()
    .refine((value) => !value.includes("\0"), "must not contain a NUL character")
    .refine((value) => getUtf8ByteLength(value) <= maxBytes, `must be at most ${maxBytes} bytes`);

/** Returns a schema for a non-empty string of at most `maxLength` characters, without control characters. */
export const createLineSchema = (maxLength: number) =>
  z
    .string()
    .min(1)
    .max(maxLength)
    .refine((value) => !/\p{Cc}/u.test(value), "must be one line with no control characters");

/** Non-blank source text for a shell or a parser. Removes a byte order mark, and converts CRLF to LF. */
export const scriptSchema = createTextSchema(MAX.commandBytes)
  .refine((value) => value.trim() !== "", "must not be empty")
  .overwrite((value) => value.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n"));

/**
 * Returns a schema for an array of at most `MAX.listEntries` items. A longer array is truncated to one item over the
 * limit first, so that zod does not validate all of its items before rejecting it.
 */
export const createListSchema = <Item extends z.ZodType>(itemSchema: Item) =>
  z.preprocess(
    (value: z.input<Item>[]) => (Array.isArray(value) ? value.slice(0, MAX.listEntries + 1) : value),
    z.array(itemSchema).max(MAX.listEntries),
  );

export const base64Schema = z
  .string()
  // The `base64` command wraps its output into lines by default.
  .overwrite((value) => value.replace(/\s+/g, ""))
  .refine((value) => value.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(value), "must be standard base64");

export const pathSchema = createLineSchema(4096);

/** An absolute path. The output is normalized. */
export const absolutePathSchema = pathSchema
  .regex(/^\//, { error: "must be an absolute path", abort: true })
  .overwrite((value) => resolvePath("/", value));

const RESERVED_PATHS = [BERTH_DIR, "/proc", "/sys", "/dev", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"];

export const mountPathSchema = absolutePathSchema
  .refine((value) => value !== "/", "must not be /")
  .refine((value) => value.split("/").length <= 64, "must have at most 63 path segments")
  .refine(
    (value) => !RESERVED_PATHS.some((reservedPath) => isPathWithin(reservedPath, value)),
    `must be outside ${RESERVED_PATHS.join(", ")}`,
  );

export const userSchema = z
  .string()
  .max(128)
  .regex(/^\w[\w.-]*(:\w[\w.-]*)?$/, "must be a user name or UID, with an optional :group");

/** Returns a record schema that rejects the key `__proto__`, which `z.record` would silently drop. */
export const createRecordSchema = <Value extends z.ZodType>(keySchema: z.ZodString, valueSchema: Value) =>
  z.preprocess(
    (input: Record<string, z.input<Value>>, context) => {
      if (Object.hasOwn(input ?? {}, "__proto__"))
        context.addIssue({ code: "custom", path: ["__proto__"], message: "is reserved" });
      return input;
    },
    z.record(keySchema, valueSchema),
  );

export const ENV_NAME_PATTERN = /^[A-Za-z_]\w*$/;

/** Matches `$PATH`. Values are not expanded, so `PATH=/dir:$PATH` would remove all other directories from `PATH`. */
export const UNEXPANDED_PATH_PATTERN = /\$\{?PATH\b/;

const RESERVED_ENV_NAMES = ["BERTH_ENV", "BERTH_PATH", "BERTH_SANDBOX", "OPTIND", "__proto__"];

export const envNameSchema = z
  .string()
  .max(256)
  .regex(ENV_NAME_PATTERN, "must be letters, digits and _, and not start with a digit")
  .refine((name) => !RESERVED_ENV_NAMES.includes(name), "is reserved");

/** Credentials to inject as environment variables. `env_var` defaults to the credential's `secret_name`. */
export const credentialEnvSchema = createListSchema(
  z.strictObject({ credential_id: createLineSchema(128), env_var: envNameSchema.nullish() }),
);

export type CredentialEnv = z.output<typeof credentialEnvSchema>;

export const envInputSchema = createRecordSchema(envNameSchema, createTextSchema(MAX.argumentBytes))
  .refine(({ PATH = "" }) => !UNEXPANDED_PATH_PATTERN.test(PATH), {
    path: ["PATH"],
    error: "is not expanded; append the directory to $BERTH_PATH in a step",
  })
  .refine((values) => Object.keys(values).length <= MAX.listEntries, `must have at most ${MAX.listEntries} variables`)
  .refine(
    (values) => getUtf8ByteLength(Object.entries(values).flat().join("=")) <= MAX.confidentialBytes,
    `must be at most ${MAX.confidentialBytes} bytes in total`,
  );

/** Rejects lone surrogates. A database stores each as U+FFFD, so distinct keys would collide. */
const metadataKeySchema = createLineSchema(64).refine((key) => !/\p{Cs}/u.test(key), "must be valid Unicode");

export const metadataInputSchema = createRecordSchema(metadataKeySchema, createTextSchema(2048).max(512)).refine(
  (values) => Object.keys(values).length <= 16,
  "must have at most 16 pairs",
);

/** An update of `metadata`. A null value deletes its key. */
export const metadataPatchSchema = createRecordSchema(
  metadataKeySchema,
  createTextSchema(2048).max(512).nullable(),
).refine((values) => Object.keys(values).length <= 64, "must have at most 64 pairs");

/** Returns a schema for an integer duration from 1 to `maxSeconds`. */
export const createSecondsSchema = (maxSeconds: number) => z.int().min(1).max(maxSeconds);

const BYTES_BY_UNIT: Record<string, number> = { "": 1, k: KiB, m: MiB, g: GiB, t: 1024 * GiB };

/** A number of bytes, or a string such as `4GiB`, `4Gi`, `4G` or `4096MB`. All units are binary, as in Docker. */
export const byteSizeSchema = z
  .union([z.number(), z.string()], { error: 'must be a size such as "512MiB"' })
  .transform((value, context) => {
    const [, amount, unit = ""] = /^(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?$/i.exec(String(value).trim()) ?? [];
    const bytes = Math.round(Number(amount) * (BYTES_BY_UNIT[unit.toLowerCase()] ?? 1));
    if (Number.isSafeInteger(bytes)) return bytes;
    context.addIssue({ code: "custom", message: 'must be a size such as "512MiB" or "4GiB"' });
    return z.NEVER;
  });

/**
 * These decimal numbers are valid permission bits, but they are rejected because the caller almost certainly meant
 * octal.
 */
const AMBIGUOUS_DECIMAL_MODES = [400, 440, 444, 500];

/** Permission bits: octal digits as a string, or a number such as `0o755`. */
export const fileModeSchema = z
  .union([z.number(), z.string()], { error: 'must be an octal string such as "0755"' })
  .transform((value, context) => {
    if (typeof value === "string" && /^(0o?)?[0-7]{3,4}$/.test(value)) {
      return Number.parseInt(value.replace("o", ""), 8);
    }
    if (typeof value === "number" && Number.isInteger(value) && value >= 0 && value <= 0o777) {
      if (!AMBIGUOUS_DECIMAL_MODES.includes(value)) return value;
    }
    context.addIssue({ code: "custom", message: 'must be an octal string such as "0755"' });
    return z.NEVER;
  });
