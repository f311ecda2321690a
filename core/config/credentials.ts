/** Resolves references to vault credentials into their values. */
import type { z } from "zod";
import { createValidationError } from "../errors.ts";
import { MAX } from "../limits.ts";
import { HostAllowList } from "../network/host-rules.ts";
import type { Env } from "../plan/spec.ts";
import { type CredentialEnv, getUtf8ByteLength } from "../schemas/fields.ts";
import type { registryCredentialsSchema } from "../stored/plan.ts";

/** A decrypted vault credential. */
export interface Credential {
  name: string;
  value: string;
  /** The only hosts to which the value may be sent, or null if it is unrestricted. */
  hosts: string[] | null;
}

/** Returns the credential with this `id`, or throws a validation error for the request field `field`. */
export type CredentialResolver = (id: string, field: string) => Credential;

export type RegistryCredentials = z.output<typeof registryCredentialsSchema>;

export const IMAGE_CREDENTIAL_FIELD = "config.image_credential_id";

/** Returns the ID of every credential that a request or a config references, at any depth. */
export function listCredentialIds(value: unknown): string[] {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, child]) => {
    // The caller chooses the keys of these maps, so one of them could end in `credential_id`.
    if (key === "env" || key === "metadata") return [];
    return key.endsWith("credential_id") && typeof child === "string" ? [child] : listCredentialIds(child);
  });
}

export function createCredentialResolver(credentialsById: ReadonlyMap<string, Credential>): CredentialResolver {
  return (id, field) => {
    const credential = credentialsById.get(id);
    if (!credential) throw createValidationError(field, `there is no credential ${id}`);
    return credential;
  };
}

/**
 * Returns a credential whose value will be injected into a sandbox. Rejects one that is restricted to hosts, because
 * the restriction cannot be enforced once the sandbox has the value.
 */
export function getInjectableCredential(getCredential: CredentialResolver, id: string, field: string): Credential {
  const credential = getCredential(id, field);
  if (credential.hosts) {
    throw createValidationError(field, `${id} is restricted to hosts, but its real value would enter the sandbox`);
  }
  return credential;
}

/** Resolves a `credential_env` list to environment variables. A variable's name defaults to its credential's name. */
export function resolveCredentialEnv(
  getCredential: CredentialResolver,
  references: CredentialEnv | null | undefined,
  field: string,
): Env {
  const entries = (references ?? []).map(({ credential_id, env_var }, index) => {
    const { name, value } = getInjectableCredential(getCredential, credential_id, `${field}[${index}].credential_id`);
    return [env_var ?? name, value];
  });
  return Object.fromEntries(entries);
}

/** Returns the registry from which the engine pulls `image`, as `host` or `host:port`. */
export function getImageRegistry(image: string): string {
  return /^(localhost(:\d+)?|[^/]*[.:][^/]*)\//.exec(image)?.[1] ?? "docker.io";
}

/**
 * Resolves the credential with which `image` is pulled. Only the engine receives the value, so a credential that is
 * restricted to hosts is accepted if the image's registry is one of them.
 */
export function resolveRegistryCredentials(
  getCredential: CredentialResolver,
  id: string,
  image: string,
): RegistryCredentials {
  const field = IMAGE_CREDENTIAL_FIELD;
  const { value, hosts } = getCredential(id, field);
  const registry = getImageRegistry(image);
  const [host = "", port = "443"] = registry.split(":");
  if (hosts && !new HostAllowList(hosts).allows(host.toLowerCase(), Number(port))) {
    throw createValidationError(field, `${id} is restricted to hosts, and ${registry} is not among them`);
  }
  const [username, password] = value.split(/:(.*)/s);
  if (!username || !password) throw createValidationError(field, `the value of ${id} must be USER:PASSWORD`);
  return { username, password };
}

/** Limits the total size of a session's secrets, because all of its output is searched for each of them. */
export function assertSecretsWithinLimit(secrets: readonly string[], field: string): void {
  const totalBytes = secrets.reduce((sum, secret) => sum + getUtf8ByteLength(secret), 0);
  if (totalBytes <= MAX.confidentialBytes) return;
  throw createValidationError(
    field,
    `variables, tokens and credentials must be at most ${MAX.confidentialBytes} bytes in total`,
  );
}
