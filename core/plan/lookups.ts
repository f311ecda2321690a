import type { CredentialResolver } from "../config/credentials.ts";
import type { Config } from "../schemas/config.ts";

/**
 * The stored data and settings that planning needs, supplied by the caller so that planning is pure. A function with a
 * `field` parameter throws an `ApiError` for that field if the object does not exist.
 */
export interface PlanLookups {
  tenant: string;
  getCredential: CredentialResolver;
  /** Returns the ID of the file that contains an artifact's archive. */
  getArtifactFileId(artifactId: string, field: string): string;
  /** Returns the size in bytes and the digest of an uploaded file or an artifact's archive. */
  getFileInfo(fileId: string, field: string): { size: number; digest: string };
  /** Returns a keyed hash, which reveals nothing about confidential parts of `value`. */
  computeHash(value: unknown): string;
  /** The operator's `BERTH_MAX_LIMITS`. */
  maxLimits: Config["limits"];
}
