/** The schemas of `setup_commands` and `post_create_command`. */
import { z } from "zod";
import { MAX } from "../limits.ts";
import {
  createLineSchema,
  createListSchema,
  createSecondsSchema,
  credentialEnvSchema,
  envInputSchema,
  pathSchema,
  scriptSchema,
  userSchema,
} from "./fields.ts";

const stepObjectSchema = z
  .strictObject(
    {
      command: scriptSchema.refine(
        (text) => !text.startsWith("#!") || /^#!.*\b(ba|da|a)?sh\b/.test(text),
        "must be a shell script, because its shebang is ignored; mount the script as a file and run that file",
      ),
      name: createLineSchema(100).nullish(),
      cwd: pathSchema.nullish(),
      user: userSchema.nullish(),
      env: envInputSchema.nullish(),
      credential_env: credentialEnvSchema.nullish(),
      timeout_seconds: createSecondsSchema(MAX.timeoutSeconds).nullish(),
      idempotent: z.boolean().nullish(),
      retries: z.int().min(0).max(MAX.retries).nullish(),
      cache: z.boolean().nullish(),
      background: z.boolean().nullish(),
      ready_check: z
        .strictObject({ command: scriptSchema, timeout_seconds: createSecondsSchema(MAX.timeoutSeconds).nullish() })
        .nullish(),
      restart: z.boolean().nullish(),
    },
    { error: ({ code }) => (code === "invalid_type" ? "must be a string, or an object with a command" : undefined) },
  )
  .superRefine((step, context) => {
    const [inapplicableFields, message] = step.background
      ? ([["timeout_seconds", "retries", "cache"], "does not apply to a background step"] as const)
      : ([["ready_check", "restart"], "requires background: true"] as const);
    for (const field of inapplicableFields) {
      if (step[field]) context.addIssue({ code: "custom", path: [field], message });
    }
  });

export type SetupStep = z.output<typeof stepObjectSchema>;

/** A setup step. A string is shorthand for `{ command }`. */
export const setupStepSchema = z.preprocess(
  (value: string | z.input<typeof stepObjectSchema>) => (typeof value === "string" ? { command: value } : value),
  stepObjectSchema,
);

/** A list of setup steps, in which the cached steps must be a prefix. */
export const setupStepListSchema = createListSchema(setupStepSchema).superRefine((steps, context) => {
  const misorderedIndex = steps.findIndex((step, index) => step.cache && index > 0 && !steps[index - 1]?.cache);
  if (misorderedIndex >= 0)
    context.addIssue({
      code: "custom",
      path: [misorderedIndex, "cache"],
      message: "cached steps must precede all uncached steps",
    });
});
