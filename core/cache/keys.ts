/**
 * Computes the cache keys of a stage and the key of a pool. The image digest is not known yet; the worker adds it to a
 * stage key when it queries the cache.
 *
 * Any change to a hashed value, including the names and order of its properties, invalidates existing caches and pools.
 */
import type { PlanLookups } from "../plan/lookups.ts";
import type { MountedFile, PlanEntry, ResolvedSpec, Stage } from "../plan/spec.ts";

/** Increment this when a change to the sandbox scripts invalidates the stages that earlier versions built. */
const STAGE_VERSION = 1;

/** The fields of the spec that can affect the result of a stage. */
type StageSpec = Pick<
  ResolvedSpec,
  "image" | "imageSettings" | "user" | "cwd" | "stageEnv" | "limits" | "setupNetworking"
>;

/** Returns the values that can affect the result of `entry`, apart from the previous steps and `StageInputs`. */
function getStepHashInput(entry: PlanEntry, { imageSettings, user, cwd }: StageSpec, lookups: PlanLookups): unknown {
  // An uploaded file is identified by its digest, so uploading the same content again does not change the key.
  const getFileHashInput = ({ source, ...attributes }: MountedFile) => [
    attributes,
    "fileId" in source ? lookups.getFileInfo(source.fileId, "resources").digest : source,
  ];
  const execSettings = { imageSettings, user, cwd };
  switch (entry.operation) {
    case "trustCertificates":
      return entry.input;
    case "runDockerfileLine":
      return [entry.input, imageSettings.slice(0, entry.input.settings)];
    case "installPackages":
      return [entry.input, imageSettings];
    case "mountFile":
      return [getFileHashInput(entry.input), execSettings];
    case "mountFiles":
      return [entry.input.files.map(getFileHashInput), execSettings];
    default:
      return [entry.input, execSettings];
  }
}

/**
 * Returns the stage's metadata and a copy of `steps` with a `stageKey` on each. Every key is chained to the previous
 * one, so it identifies the step and all steps before it. `stage` is null if there are no steps.
 */
export function computeStageKeys(
  steps: PlanEntry[],
  spec: StageSpec,
  { environmentId, ttlSeconds }: { environmentId: string | null; ttlSeconds: number },
  lookups: PlanLookups,
): { stage: Stage | null; entries: PlanEntry[] } {
  const [firstStep] = steps;
  if (!firstStep) return { stage: null, entries: [] };
  const hashValues = (...values: unknown[]) => lookups.computeHash([STAGE_VERSION, lookups.tenant, ...values]);
  const inputs = {
    env: hashValues(spec.stageEnv),
    limits: hashValues(spec.limits),
    setup_networking: hashValues(spec.setupNetworking),
  };
  let stageKey = hashValues(inputs);
  const entries = steps.map((entry) => {
    stageKey = hashValues(stageKey, entry.operation, getStepHashInput(entry, spec, lookups));
    return { ...entry, stageKey };
  });
  const lineage = environmentId ?? hashValues(spec.image, firstStep.operation, firstStep.input);
  return { stage: { ttlSeconds, lineage, inputs }, entries };
}

/**
 * Returns a hash of the settings that cannot change after a sandbox has started. Sessions with equal keys can use the
 * same pool. Returns null if the spec has a host directory, which cannot be mounted into a running sandbox.
 */
export function computePoolKey(
  environmentId: string,
  spec: StageSpec & Pick<ResolvedSpec, "directories">,
  stageEntries: PlanEntry[],
  { computeHash }: PlanLookups,
): string | null {
  const { image, imageSettings, user, cwd, limits, stageEnv, directories } = spec;
  if (directories.length > 0) return null;
  return computeHash([environmentId, image, imageSettings, user, cwd, limits, stageEnv, stageEntries.at(-1)?.stageKey]);
}
