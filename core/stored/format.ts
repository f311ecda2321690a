/**
 * Versioned schemas for the values that are stored as JSON. Every such value is read and written through a
 * `StoredFormat` in this directory.
 *
 * Version 1 is stored as the bare value. A later version is stored as `{"$version": N, "value": …}`.
 *
 * To change a format, including by adding a property or an enum member, edit its schema and append a function to its
 * `migrations`. Do the same for each format that embeds the schema. A process rejects a version that is newer than its
 * own, so a release that writes a new version cannot run beside the previous release.
 */
import { z } from "zod";

declare const valueType: unique symbol;

/** The JSON text of a `Value`, as a database column holds it. */
export type Json<Value> = string & { readonly [valueType]: Value };

/** The type of the values that `Format` stores. */
export type StoredValue<Format extends { schema: z.ZodType }> = z.output<Format["schema"]>;

/** Converts a value of one version to the next version. */
export type StoredValueMigration = (previous: unknown) => unknown;

const MAX_REPORTED_ISSUES = 3;

/** No version 1 value matches this: the maps whose keys a user chooses have no numeric values. */
const envelopeSchema = z.strictObject({ $version: z.int().min(2), value: z.unknown() });

/** A value does not match its stored format. The message can name properties, but never includes their values. */
export class StoredValueError extends Error {
  override readonly name = "StoredValueError";
}

function formatIssues({ issues }: z.ZodError): string {
  return issues
    .slice(0, MAX_REPORTED_ISSUES)
    .map(({ path, message }) => (path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message))
    .join("; ");
}

/** The schema and the migrations of one kind of stored value. */
export class StoredFormat<Value> {
  readonly kind: string;
  readonly schema: z.ZodType<Value, Value>;
  readonly version: number;
  readonly #migrations: readonly StoredValueMigration[];

  /**
   * @param kind Names the value in error messages.
   * @param schema Describes the current version. Its objects must be strict, so that a renamed optional property is an
   *   error. It must not apply request limits, which can be lowered after a value was stored. It only validates: its
   *   output is discarded, because zod reorders keys and drops `__proto__`, and stored values are hashed and compared.
   * @param migrations The first converts version 1 to version 2, the second version 2 to version 3, and so on.
   */
  constructor(kind: string, schema: z.ZodType<Value, Value>, migrations: readonly StoredValueMigration[] = []) {
    this.kind = kind;
    this.schema = schema;
    this.version = migrations.length + 1;
    this.#migrations = migrations;
  }

  /** Returns the JSON value to store. Validates `value`, so that nothing is written that could not be read. */
  encode(value: Value): unknown {
    this.#assertValid(value, `cannot store ${this.kind}`);
    return this.version === 1 ? value : { $version: this.version, value };
  }

  /** Migrates a stored JSON value to the current version and validates it. */
  decode(stored: unknown): Value {
    const { $version: version, value } = z.validate(envelopeSchema, stored) ? stored : { $version: 1, value: stored };
    const context = `cannot read stored ${this.kind} (version ${version})`;
    if (version > this.version) {
      throw new StoredValueError(`${context}: this release supports up to version ${this.version}; upgrade Berth`);
    }
    const migrated = this.#migrations.slice(version - 1).reduce((previous, migrate) => migrate(previous), value);
    this.#assertValid(migrated, context);
    return migrated;
  }

  /** Returns the text to store in a JSON column. */
  stringify(value: Value): Json<Value> {
    return JSON.stringify(this.encode(value)) as Json<Value>;
  }

  /** Reads the text of a JSON column. */
  parse(text: Json<Value>): Value {
    let stored: unknown;
    try {
      stored = JSON.parse(text);
    } catch {
      // The SyntaxError is omitted because its message quotes the text.
      throw new StoredValueError(`cannot read stored ${this.kind}: the text is not valid JSON`);
    }
    return this.decode(stored);
  }

  #assertValid(value: unknown, context: string): asserts value is Value {
    const { error } = this.schema.safeParse(value);
    if (error) throw new StoredValueError(`${context}: ${formatIssues(error)}`);
  }
}
