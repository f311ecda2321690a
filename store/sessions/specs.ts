/** Reads the resolved spec and the step inputs that were encrypted when a session was created. */

import type { OperationInputs, OperationName, PlanEntry, ResolvedSpec } from "../../core/plan/spec.ts";
import { STEP_INPUT_FORMATS } from "../../core/stored/plan.ts";
import { resolvedSpecFormat } from "../../core/stored/spec.ts";
import { EncryptedField, type EncryptionOwner } from "../schema/encrypted-field.ts";
import type { Store } from "../store.ts";
import { type StepRow, selectSteps } from "./steps.ts";

export const specField = new EncryptedField("spec", resolvedSpecFormat);

/** Returns the field that holds one step's input. Its owner is the session. */
export const getStepInputField = <Name extends OperationName>(stepId: string, operation: Name) =>
  new EncryptedField<OperationInputs[Name]>(`steps.${stepId}`, STEP_INPUT_FORMATS[operation]);

export async function readSpec(store: Store, session: EncryptionOwner): Promise<ResolvedSpec> {
  const { spec } = await store.db
    .selectFrom("specs")
    .select("spec")
    .where("session_id", "=", session.id)
    .executeTakeFirstOrThrow();
  return specField.decrypt(store.keyring, session, spec);
}

/** Reads the input of a step whose operation is `operation`. Inputs are deleted when their session ends. */
export async function readStepInput<Name extends OperationName>(
  store: Store,
  session: EncryptionOwner,
  stepId: string,
  operation: Name,
): Promise<OperationInputs[Name]> {
  const { input } = await store.db
    .selectFrom("step_inputs")
    .select("input")
    .where("session_id", "=", session.id)
    .where("step_id", "=", stepId)
    .executeTakeFirstOrThrow();
  return getStepInputField(stepId, operation).decrypt(store.keyring, session, input);
}

async function readPlanEntry<Name extends OperationName>(
  store: Store,
  session: EncryptionOwner,
  { id, kind, name, operation, stage_key }: StepRow & { operation: Name },
): Promise<PlanEntry<Name>> {
  const input = await readStepInput<Name>(store, session, id, operation);
  return { id, kind, name, operation, stageKey: stage_key ?? undefined, input };
}

/** Returns the entries of a live session's plan whose steps satisfy `predicate`, in order. */
export async function readPlan(
  store: Store,
  session: EncryptionOwner,
  predicate: (step: StepRow) => boolean,
): Promise<PlanEntry[]> {
  const steps = await selectSteps(store.db, session.id).execute();
  return Promise.all(steps.filter(predicate).map((step) => readPlanEntry(store, session, step)));
}
