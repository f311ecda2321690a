import { listAllowedHostDirectories } from "../../core/auth/access-control.ts";
import { ROOT_USER } from "../../core/exec/context.ts";
import { EXPORTS_DIR } from "../../core/exec/env-files.ts";
import { extractRegistryHosts } from "../../core/network/package-registries.ts";
import { hostListFormat, networkingFormat } from "../../core/stored/network.ts";
import { SPOOL_DIR } from "../../sandbox/runner/run-journal.ts";
import type { ActiveStep, StepHandler } from "../execution/active-step.ts";
import { enforceSandboxNetworkPolicy } from "../lifecycle/network-policy.ts";
import { prepareWorkspace } from "../lifecycle/workspace-directories.ts";

/**
 * Creates the container and records the setup network policy. A sandbox with a recorded container never gets another.
 */
async function startContainer(step: ActiveStep): Promise<void> {
  const { host, spec, sandbox, session, image } = step;
  const allowedRoots = listAllowedHostDirectories(session.tenant, host.settings.BERTH_ALLOWED_HOST_DIRS);
  const request = {
    sandboxId: sandbox.id,
    sessionId: session.id,
    image,
    stageImage: sandbox.stage_image,
    limits: spec.limits,
    directories: spec.directories,
    allowedRoots,
  };
  if (sandbox.container_id && sandbox.network === networkingFormat.stringify(spec.setupNetworking)) return;
  const instance = sandbox.container_id ? undefined : await host.provider.create(request);
  await step.applyChange(async (transaction) => {
    if (instance && !(await transaction.findSandbox())?.container_id) {
      await transaction.updateSandbox({
        container_id: instance.containerId,
        started_at: instance.startedAt,
        pid: instance.pid,
      });
    }
    await transaction.setNetworkPolicy(spec.setupNetworking);
  });
}

/**
 * Records the package registries that the image configures. It runs before any command, so that none can add a host.
 */
async function recordRegistryHosts(step: ActiveStep): Promise<void> {
  const { spec, image, sandbox } = step;
  if (!spec.readsRegistries || sandbox.registries) return;
  const registryConfig = await (await step.getShell(ROOT_USER)).readOutput("berth_print_registry_settings");
  await step.applyChange(async (transaction) => {
    if ((await transaction.findSandbox())?.registries) return;
    await transaction.updateSandbox({
      registries: hostListFormat.stringify(extractRegistryHosts(registryConfig, { ...image.env, ...spec.stageEnv })),
    });
    await transaction.setNetworkPolicy(spec.setupNetworking);
  });
}

/**
 * Starts and initializes the sandbox, and enforces its setup network policy. `onInitialized` may run before the policy
 * is in force, so it must not run any of the caller's commands.
 */
export async function ensureContainer(
  step: ActiveStep,
  onInitialized?: (step: ActiveStep) => Promise<void>,
): Promise<void> {
  await startContainer(step);
  await recordRegistryHosts(step);
  const initializeSandbox = async () => {
    const rootShell = await step.getShell(ROOT_USER);
    await rootShell.runOrThrow(
      "create Berth's directories",
      "berth_create_shared_directories",
      ...[EXPORTS_DIR, SPOOL_DIR].map(rootShell.resolvePath),
    );
    await onInitialized?.(step);
  };
  await Promise.all([
    enforceSandboxNetworkPolicy(step.host, step.sandbox.id),
    step.sandbox.warm || initializeSandbox(),
  ]);
}

/** Starts the sandbox. A build prepares its workspace later, after the steps that may create the session's user. */
export const createContainer: StepHandler<"createContainer"> = async (step) => {
  await ensureContainer(step, step.session.purpose === "build" ? undefined : prepareWorkspace);
  return undefined;
};
