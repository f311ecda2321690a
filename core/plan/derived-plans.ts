/**
 * Derives the plans of builds and pooled sandboxes from a session's plan, without anything specific to that session.
 */
import type { StoredValue } from "../stored/format.ts";
import type { planFormat } from "../stored/plan.ts";
import { buildNetworkEntry } from "./entries.ts";
import type { OperationName, PlanEntry } from "./spec.ts";

/** A resolved spec and its steps, in execution order. */
export type Plan = StoredValue<typeof planFormat>;

const filterByOperation = (entries: PlanEntry[], operation: OperationName) =>
  entries.filter((entry) => entry.operation === operation);

/** Returns the stage's steps, and a spec with only the variables, secrets and network policy that they use. */
function extractStagePlan({ spec, plan }: Plan): Plan {
  const stageEntries = plan.filter(({ stageKey }) => stageKey);
  const stageValues = new Set([
    ...Object.values(spec.stageEnv),
    ...stageEntries.flatMap(({ input }) =>
      "env" in input ? Object.values(input.env) : "token" in input ? [input.token] : [],
    ),
  ]);
  const isUsedByStage = (value: string) => stageValues.has(value);
  return {
    spec: {
      ...spec,
      env: spec.stageEnv,
      directories: [],
      commandPolicy: null,
      networking: spec.setupNetworking,
      networkingCeiling: spec.setupNetworking,
      secrets: spec.secrets.filter(isUsedByStage),
      credentials: spec.credentials.filter(isUsedByStage),
    },
    plan: stageEntries,
  };
}

/** The operations outside the stage that `planBuild` needs from the source plan. */
export const BUILD_SUPPORT_OPERATIONS: OperationName[] = ["resolveImage", "createContainer", "updateRepository"];

/** Returns the ID of the step that caches the result of step `stepId` in a build. */
export const getSaveStepId = (stepId: string) => `${stepId}-save`;

/**
 * Returns the plan of a build, which runs the stage in its own sandbox and caches the file system after each step.
 *
 * @param notBefore Epoch milliseconds. The build does not reuse cache entries that are older than this.
 */
export function planBuild(source: Plan, notBefore: number): Plan {
  const { spec, plan: stageEntries } = extractStagePlan(source);
  const entriesWithSaves = stageEntries.flatMap((entry, index): PlanEntry[] => {
    const { id, name, stageKey } = entry;
    const input = { isLast: index === stageEntries.length - 1 };
    return [
      entry,
      { id: getSaveStepId(id), kind: "image", name: `cache: ${name}`, operation: "saveStage", input, stageKey },
    ];
  });
  // The build may start from a cached clone, and a command may need commits that were pushed after that clone.
  const hasCommands = stageEntries.some(({ operation }) => operation === "runCommand");
  return {
    spec: { ...spec, poolKey: null, stage: spec.stage && { ...spec.stage, notBefore } },
    plan: [
      ...filterByOperation(source.plan, "resolveImage"),
      ...filterByOperation(source.plan, "createContainer"),
      ...(hasCommands ? filterByOperation(source.plan, "updateRepository") : []),
      ...entriesWithSaves,
    ],
  };
}

/** Returns the plan of a pooled sandbox, which starts from the cached stage and is idle until a session acquires it. */
export function planPooledSandbox(source: Plan): Plan {
  const { spec, plan: stageEntries } = extractStagePlan(source);
  return {
    spec,
    plan: [
      ...filterByOperation(source.plan, "resolveImage"),
      ...stageEntries,
      ...filterByOperation(source.plan, "createContainer"),
      buildNetworkEntry(spec.networking),
    ],
  };
}
