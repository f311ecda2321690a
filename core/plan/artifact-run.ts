/** Plans the dedicated sandbox in which an artifact runs. */
import type { Plan } from "./derived-plans.ts";
import { buildNetworkEntry } from "./entries.ts";
import type { OperationName, PlanEntry, ResolvedSpec } from "./spec.ts";

/** The directory into which the artifact is extracted. */
export const ARTIFACT_DIR = "/artifact";

const INTERPRETER_BY_EXTENSION = new Map([
  ["sh", "sh"],
  ["py", "python3"],
  ["js", "node"],
  ["mjs", "node"],
  ["cjs", "node"],
]);

/** Returns the argv that runs `entrypoint`. For a file without a shebang, the extension selects the interpreter. */
export function buildEntrypointCommand(entrypoint: string, hasShebang: boolean): string[] {
  const interpreter = INTERPRETER_BY_EXTENSION.get(entrypoint.slice(entrypoint.lastIndexOf(".") + 1));
  return interpreter && !hasShebang ? [interpreter, entrypoint] : [entrypoint];
}

/** The operations that a run copies from its session's plan. They install the runtime, and no agent can modify them. */
export const RUNTIME_OPERATIONS: OperationName[] = [
  "resolveImage",
  "createContainer",
  "trustCertificates",
  "runDockerfileLine",
  "installPackages",
];

/**
 * Returns the plan of a new sandbox that has the session's runtime and the artifact in `fileId`, and can connect only
 * to `allowedHosts`. In the session's own sandbox, any process could read the run's credentials, connect to its hosts,
 * or modify the code after it was approved.
 *
 * @param runtimeEntries The entries of the session's plan whose operation is in `RUNTIME_OPERATIONS`.
 */
export function planArtifactRun(
  sessionSpec: ResolvedSpec,
  runtimeEntries: PlanEntry[],
  fileId: string,
  allowedHosts: string[],
): Plan {
  const networking = { type: "limited", allowed_hosts: allowedHosts, allow_package_managers: false } as const;
  return {
    spec: {
      ...sessionSpec,
      env: sessionSpec.stageEnv,
      directories: [],
      crlfScripts: [],
      commandPolicy: null,
      poolKey: null,
      stage: runtimeEntries.some(({ stageKey }) => stageKey) ? sessionSpec.stage : null,
      networking,
      networkingCeiling: networking,
    },
    plan: [
      ...runtimeEntries,
      {
        id: "resource-0",
        kind: "resource",
        name: "unpack the artifact",
        operation: "mountArtifact",
        input: { path: ARTIFACT_DIR, fileId },
      },
      buildNetworkEntry(networking),
    ],
  };
}
