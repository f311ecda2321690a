/**
 * Building blocks of the response schemas.
 *
 * Each schema in this directory is the only definition of a response: its TypeScript type is inferred from it, route
 * handlers are type-checked against it, and the OpenAPI document is generated from it. A schema with `.meta({ id })`
 * becomes a named OpenAPI component. The server does not parse responses at run time; the integration tests do, and
 * the objects are strict so that an undeclared field fails them.
 *
 * `client/` and `cli/` must use `import type` for these files, so that they start without loading zod.
 */
import { z } from "zod";

/** An RFC 3339 timestamp in UTC. */
export const timestampSchema = z.iso.datetime();

export const stringMapSchema = z.record(z.string(), z.string());

/** A list that a vendor's SDK requires and that Berth always leaves empty. */
export const emptyListSchema = z.array(z.never()).max(0);

export const archivableTimestampFields = {
  created_at: timestampSchema,
  updated_at: timestampSchema,
  archived_at: timestampSchema.nullable(),
};

/** Returns the `id` and `type` fields with which an API object starts. */
export const createIdentityFields = <Type extends string>(type: Type) => ({ id: z.string(), type: z.literal(type) });

/** Returns the schema of one page of a list. `next_page` is the cursor of the next page, or null on the last one. */
export const createPageSchema = <Item extends z.ZodType>(itemSchema: Item) =>
  z.strictObject({ data: z.array(itemSchema), next_page: z.string().nullable() });

export type Page<Item> = z.output<ReturnType<typeof createPageSchema<z.ZodType<Item>>>>;

/** Returns an enum schema of the keys of `table`. */
export const createKeyEnumSchema = <Table extends Record<string, unknown>>(table: Table) =>
  z.enum(Object.keys(table) as Extract<keyof Table, string>[]);
