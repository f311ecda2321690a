/**
 * Builds the plan entries for Dockerfile commands, certificates, packages, setup commands and the network policy. Step
 * IDs and names are stored and public, and each `input` is hashed into cache keys.
 */
import { type CredentialResolver, resolveCredentialEnv } from "../config/credentials.ts";
import { type ImageSetting, parseInstructions } from "../config/dockerfile.ts";
import { PACKAGE_MANAGERS } from "../config/package-managers.ts";
import { createValidationError } from "../errors.ts";
import { DEFAULT, MAX } from "../limits.ts";
import type { Networking } from "../network/policy.ts";
import type { Config } from "../schemas/config.ts";
import type { SetupStep } from "../schemas/steps.ts";
import type { PlanEntry } from "./spec.ts";

/** Splits `dockerfile_commands` into one plan entry per RUN instruction and a list of the other instructions. */
export function planDockerfileCommands(config: Config): { settings: ImageSetting[]; entries: PlanEntry[] } {
  const settings: ImageSetting[] = [];
  const entries: PlanEntry[] = [];
  for (const [index, source] of (config.dockerfile_commands ?? []).entries()) {
    for (const instruction of parseInstructions(source)) {
      if (instruction.type !== "RUN") {
        settings.push(instruction);
        continue;
      }
      const input = { program: instruction.program, settings: settings.length };
      const name = `dockerfile_commands[${index}]`;
      entries.push({ id: `dockerfile-${entries.length}`, kind: "image", name, operation: "runDockerfileLine", input });
    }
  }
  if (entries.length + settings.length > MAX.listEntries) {
    throw createValidationError("config.dockerfile_commands", `must have at most ${MAX.listEntries} instructions`);
  }
  return { settings, entries };
}

/** Returns one entry that installs all `ca_certificates`, or no entry if there are none. */
export function buildCertificateEntries({ ca_certificates }: Config): PlanEntry[] {
  if (!ca_certificates?.length) return [];
  const input = { pem: `${ca_certificates.join("\n")}\n` };
  return [{ id: "certificates", kind: "image", name: "trust ca_certificates", operation: "trustCertificates", input }];
}

/** Returns one entry for each package manager that has packages to install, in install order. */
export function buildPackageEntries({ packages }: Config): PlanEntry[] {
  return PACKAGE_MANAGERS.flatMap((manager): PlanEntry[] => {
    const names = packages?.[manager];
    if (!names?.length) return [];
    const name = `install ${manager} packages`;
    return [
      { id: `packages-${manager}`, kind: "packages", name, operation: "installPackages", input: { manager, names } },
    ];
  });
}

/** Returns the entry that applies the session's network policy. It is the last step of a plan. */
export const buildNetworkEntry = ({ type }: Networking): PlanEntry => ({
  id: "network",
  kind: "network",
  name: `network ${type}`,
  operation: "applyNetworkPolicy",
  input: {},
});

/**
 * Returns the entry for a setup command or a background service. The default name is `field`, the step's path in the
 * request, and never the command, which may be confidential.
 */
export function buildCommandEntry(
  step: SetupStep,
  id: string,
  field: string,
  getCredential: CredentialResolver,
): PlanEntry {
  const summary = { id, kind: "command", name: step.name ?? field.replace("config.", "") } as const;
  const command = {
    script: step.command,
    cwd: step.cwd ?? null,
    user: step.user ?? null,
    env: { ...step.env, ...resolveCredentialEnv(getCredential, step.credential_env, `${field}.credential_env`) },
    idempotent: step.idempotent ?? false,
  };
  if (!step.background) {
    const timeoutSeconds = step.timeout_seconds ?? DEFAULT.stepTimeoutSeconds;
    return { ...summary, operation: "runCommand", input: { ...command, timeoutSeconds, retries: step.retries ?? 0 } };
  }
  const { ready_check } = step;
  const readyCheck = ready_check
    ? { script: ready_check.command, timeoutSeconds: ready_check.timeout_seconds ?? DEFAULT.readyTimeoutSeconds }
    : null;
  return { ...summary, operation: "startService", input: { ...command, restart: step.restart ?? false, readyCheck } };
}
