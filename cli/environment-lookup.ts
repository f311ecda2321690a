import type { Berth, Environment } from "../client/client.ts";
import { ApiError } from "../core/errors.ts";
import { formatSuggestion } from "../core/validation/suggestions.ts";

const ENVIRONMENT_ID_PATTERN = /^env_[0-9a-z]{26}$/;

/** Returns the environment named `name`, if any. The API allows duplicate names, so this throws if several match. */
export async function findEnvironmentByName(berth: Berth, name: string): Promise<Environment | undefined> {
  const matches = await Array.fromAsync(berth.listEnvironments({ name }));
  if (matches.length <= 1) return matches[0];
  const ids = matches.map(({ id }) => id).join(", ");
  throw new Error(
    `Several environments are named ${name}: ${ids}. Use an ID, or remove all but one with berth env rm.`,
  );
}

/** Returns an environment by name or ID. The error for an unknown name suggests the closest existing one. */
export async function getEnvironmentByNameOrId(berth: Berth, nameOrId: string): Promise<Environment> {
  if (ENVIRONMENT_ID_PATTERN.test(nameOrId)) return berth.getEnvironment(nameOrId);
  const environment = await findEnvironmentByName(berth, nameOrId);
  if (environment) return environment;
  const names = await Array.fromAsync(berth.listEnvironments(), ({ name }) => name);
  throw new ApiError(
    "environment_not_found",
    `There is no environment ${nameOrId}${formatSuggestion(nameOrId, names)}.`,
  );
}
