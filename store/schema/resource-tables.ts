/** The tables of the objects that callers create for use in sessions. */

import type { Generated } from "kysely";
import type { Ownership } from "../../core/auth/access-control.ts";
import type { AgentDefinition } from "../../core/schemas/agents.ts";
import type { Config } from "../../core/schemas/config.ts";
import type { Metadata } from "../../core/stored/common.ts";
import type { artifactFilesFormat, BlobKey } from "../../core/stored/files.ts";
import type { Json, StoredValue } from "../../core/stored/format.ts";
import type { credentialNetworkingFormat } from "../../core/stored/vaults.ts";
import type { Encrypted } from "./encrypted-field.ts";

interface VaultsTable extends Ownership {
  id: string;
  display_name: string | null;
  metadata: Json<Metadata>;
  created_at: number;
  updated_at: number;
  archived_at: number | null;
}

/** A credential has the same owner as its vault. */
interface CredentialsTable extends VaultsTable {
  vault_id: string;
  secret_name: string;
  networking: Json<StoredValue<typeof credentialNetworkingFormat>>;
  secret_value: Encrypted<string>;
}

interface EnvironmentsTable extends Ownership {
  id: string;
  name: string;
  description: string | null;
  metadata: Json<Metadata>;
  config: Encrypted<Config>;
  /** 1 if `config.pool.size` is positive. `config` is encrypted, so a query cannot filter on it. */
  has_pool: number;
  created_at: number;
  updated_at: number;
  archived_at: number | null;
}

interface FilesTable extends Ownership {
  id: string;
  /** A `bundle` is the archive of an artifact. A `deleted` file remains until no live session retains it. */
  state: "uploading" | "stored" | "bundle" | "deleted";
  filename: string;
  mime_type: string;
  size_bytes: number;
  blob_key: Encrypted<BlobKey> | null;
  purpose: Generated<"user_data" | "assistants">;
  created_at: number;
  expires_at: number | null;
}

interface ArtifactsTable extends Ownership {
  id: string;
  digest: string;
  file_id: string;
  hosts: Json<string[]>;
  files: Json<StoredValue<typeof artifactFilesFormat>>;
  size_bytes: number;
  created_at: number;
}

interface AgentsTable extends Ownership {
  id: string;
  /** The latest version. */
  version: number;
  created_at: number;
  updated_at: number;
  archived_at: number | null;
}

export interface ResourceTables {
  vaults: VaultsTable;
  credentials: CredentialsTable;
  environments: EnvironmentsTable;
  files: FilesTable;
  artifacts: ArtifactsTable;
  agents: AgentsTable;
  agent_versions: { agent_id: string; version: number; definition: Json<AgentDefinition>; created_at: number };
}
