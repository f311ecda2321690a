import { z } from "zod";
import { validateInput } from "../../core/validation/validate.ts";

/** Validates a value whose variables have been expanded. An error names `field`, its property in the file. */
export function validateField<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  field: string,
): z.output<Schema> {
  return validateInput(z.record(z.string(), schema), { [field]: value })[field] as z.output<Schema>;
}
