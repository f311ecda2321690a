import { monotonicFactory } from "ulid";

const generateUlid = monotonicFactory();

type IdPrefix =
  | "agent"
  | "appr"
  | "art"
  | "aud"
  | "dlv"
  | "hook"
  | "env"
  | "file"
  | "key"
  | "proc"
  | "req"
  | "sbx"
  | "sesn"
  | "vcrd"
  | "vlt"
  | "wrk";

/** Generates an ID of the form `PREFIX_ULID`. IDs sort by creation time, so lists can paginate by ID. */
export function generateId(prefix: IdPrefix): string {
  return `${prefix}_${generateUlid().toLowerCase()}`;
}
