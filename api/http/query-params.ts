/** Schemas for query parameters that several routes share. Each one parses the text of the query string. */
import { z } from "zod";
import { DEFAULT, MAX } from "../../core/limits.ts";

const MAX_LIST_PARAM_LENGTH = 100;

/** Returns a schema that parses a non-negative decimal string and validates the number with `numberSchema`. */
export const createNumberParam = (numberSchema: z.ZodNumber) =>
  z
    .string()
    .regex(/^\d+(\.\d+)?$/, "must be a number")
    .transform(Number)
    .pipe(numberSchema);

export const booleanParam = z.stringbool({ error: "must be true or false" });

/** Returns a schema for an optional parameter that may be repeated. A single value becomes a one-element array. */
export const createListParam = <Item extends z.ZodType>(itemSchema: Item) =>
  z.preprocess((value) => [value].flat(), z.array(itemSchema).max(MAX_LIST_PARAM_LENGTH)).optional();

/** The timeout of a long poll, in seconds. With the default of 0, the route responds immediately. */
export const waitSecondsParam = createNumberParam(z.number().max(MAX.waitSeconds)).default(0);

export const paginationParams = {
  limit: createNumberParam(z.int().min(1).max(MAX.pageSize)).default(DEFAULT.pageSize),
  page: z
    .string()
    .regex(/^(before-)?[a-z]+_[0-9a-z]{26}(_\d+)?$/, "must be the next_page or prev_page of an earlier response")
    .optional(),
  order: z.enum(["asc", "desc"]).default("desc"),
};

/** `paginationParams` and `include_archived`, for lists of objects that can be archived. */
export const archivableListParams = { ...paginationParams, include_archived: booleanParam.default(false) };

const timestampParam = z.iso
  .datetime({ offset: true, error: "must be an RFC 3339 time such as 2027-01-31T09:00:00Z" })
  .transform((timestamp) => Date.parse(timestamp))
  .optional();

/** The range filter `created_at[gt|gte|lt|lte]`. Each bound is parsed to epoch milliseconds. */
export const createdAtParams = {
  created_at: z
    .strictObject({ gt: timestampParam, gte: timestampParam, lt: timestampParam, lte: timestampParam })
    .optional(),
};
