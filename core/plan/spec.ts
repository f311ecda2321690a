/**
 * The types of a resolved spec and its plan, which are computed and encrypted when a session is created and determine
 * everything that it does. Their properties are documented in the schemas in `core/stored/`.
 */
import type { z } from "zod";
import type { StoredValue } from "../stored/format.ts";
import type { mountedFileSchema, repositorySchema, STEP_INPUT_FORMATS, userCommandSchema } from "../stored/plan.ts";
import type { storedStepSchema } from "../stored/session.ts";
import type { resolvedSpecFormat, stageInputsFormat } from "../stored/spec.ts";

/** Environment variables by name. */
export type Env = Record<string, string>;

/** The settings that apply to a whole session. */
export type ResolvedSpec = StoredValue<typeof resolvedSpecFormat>;
/** A directory of the host that is bind-mounted into the sandbox. */
export type HostDirectory = ResolvedSpec["directories"][number];
/** The cache settings of the cacheable steps at the start of a plan. */
export type Stage = NonNullable<ResolvedSpec["stage"]>;
export type StageInputs = StoredValue<typeof stageInputsFormat>;

export type MountedFile = z.output<typeof mountedFileSchema>;
export type Repository = z.output<typeof repositorySchema>;
export type UserCommand = z.output<typeof userCommandSchema>;

/** The name of an operation, which is also the type of the Temporal activity that runs it. */
export type OperationName = keyof typeof STEP_INPUT_FORMATS;
export type OperationInputs = { [Name in OperationName]: StoredValue<(typeof STEP_INPUT_FORMATS)[Name]> };

/** The non-confidential part of a plan entry. It is the only part that the workflow receives. */
export interface StepSummary extends Pick<z.output<typeof storedStepSchema>, "id" | "kind" | "name"> {
  operation: OperationName;
}

/**
 * One step of a plan, with its input. A step of the cached stage has a `stageKey`: a hash of the step, of all the steps
 * before it, and of everything that they can read.
 */
export type PlanEntry<Names extends OperationName = OperationName> = {
  [Name in Names]: StepSummary & { operation: Name; input: OperationInputs[Name]; stageKey?: string };
}[Names];

/** Returns true if the step runs a command that the caller wrote, as opposed to one of Berth's scripts. */
export const isUserCommandStep = ({ kind, operation }: StepSummary) =>
  kind === "command" || operation === "runDockerfileLine";
