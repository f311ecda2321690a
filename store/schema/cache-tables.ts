/** The tables of cached stages, pools and pulled images. */

import type { Ownership } from "../../core/auth/access-control.ts";
import type { Plan } from "../../core/plan/derived-plans.ts";
import type { StageInputs } from "../../core/plan/spec.ts";
import type { Json } from "../../core/stored/format.ts";
import type { Encrypted } from "./encrypted-field.ts";

/** A stage up to and including one step, built from one image on one host. */
interface CacheEntriesTable {
  host_id: string;
  key: string;
  image_digest: string;
  /** Null once the entry is evicted. The row is retained for a while, so that a cache miss can report the eviction. */
  stage_image: string | null;
  /** The size of the entry's own layer, which is stacked on the layers of `depth - 1` other entries. */
  size_bytes: number;
  depth: number;
  base_image: string | null;
  registries: Json<string[]> | null;
  lineage: string;
  inputs: Json<StageInputs>;
  build_id: string;
  /** The start time of the entry's oldest step. */
  built_at: number;
  used_at: number;
  expires_at: number;
}

/** `key` and `frozen` are null while `fault` is set. */
interface PoolsTable extends Ownership {
  environment_id: string;
  size: number;
  key: string | null;
  /** The resolved plan of the pool's sandboxes. */
  frozen: Encrypted<Plan> | null;
  /** The error that prevents the environment's config from being resolved. */
  fault: string | null;
}

export interface CacheTables {
  cache_entries: CacheEntriesTable;
  pools: PoolsTable;
  image_pulls: { host_id: string; digest: string; tenant: string; name: string };
}
