import {
  buildSessionExecContext,
  type ExecContext,
  type ExecOverrides,
  type ImageInfo,
} from "../../core/exec/context.ts";
import type { OperationInputs, OperationName, ResolvedSpec } from "../../core/plan/spec.ts";
import type { Run } from "../../sandbox/runner/run.ts";
import type { SandboxShell } from "../../sandbox/runner/sandbox-shell.ts";
import type { SandboxTarget } from "../../sandbox/runner/shell-pool.ts";
import { getSandboxImage, type SandboxRow } from "../../store/sandboxes/sandboxes.ts";
import { type Attempt, type StartedStep, type StepRow, withStepTransaction } from "../../store/sessions/steps.ts";
import type { SessionRow, SessionTransaction } from "../../store/sessions/transaction.ts";
import { findSandboxTarget, type HostContext } from "../host-context.ts";

/** A running attempt of a step, with its session, sandbox and resolved spec. */
export class ActiveStep {
  readonly session: SessionRow;
  sandbox: SandboxRow;
  row: StepRow;
  /** Additional writes for the transaction that records the step's success. */
  onSuccess: ((transaction: SessionTransaction) => Promise<void>) | undefined;
  readonly host: HostContext;
  readonly spec: ResolvedSpec;
  readonly signal: AbortSignal;

  constructor(host: HostContext, startedStep: StartedStep, spec: ResolvedSpec, signal: AbortSignal) {
    this.host = host;
    this.spec = spec;
    this.signal = signal;
    ({ session: this.session, sandbox: this.sandbox, step: this.row } = startedStep);
  }

  /** Identifies this attempt, so that the store can reject its writes once it is superseded. */
  get attempt(): Attempt {
    return { sessionId: this.session.id, round: this.session.round, stepId: this.row.id, attempt: this.row.attempt };
  }

  get image(): ImageInfo {
    return getSandboxImage(this.host.store, this.session, this.sandbox);
  }

  /** The sandbox's container. Throws if it has not started yet. */
  get target(): SandboxTarget {
    const target = findSandboxTarget(this.sandbox);
    if (!target) throw new Error(`sandbox ${this.sandbox.id} has no container yet`);
    return target;
  }

  /** Builds the user, cwd and env of a command. A stage step gets the environment's variables, not the session's. */
  buildContext(overrides?: ExecOverrides): ExecContext {
    const context = buildSessionExecContext(this.spec, this.image, overrides);
    return this.row.stage_key ? { ...context, env: this.spec.stageEnv } : context;
  }

  getShell(user: string): Promise<SandboxShell> {
    return this.host.shells.get(this.target, user);
  }

  /** Runs `update` in a transaction and reloads `sandbox`. Throws `SupersededError` if this attempt is not current. */
  async applyChange(update: (transaction: SessionTransaction) => Promise<void>): Promise<void> {
    const sandbox = await withStepTransaction(this.host.store, this.attempt, async (transaction) => {
      await update(transaction);
      return transaction.findSandbox();
    });
    this.sandbox = sandbox ?? this.sandbox;
  }
}

/** Implements one kind of step. A handler that ran a command to completion returns that run. */
export type StepHandler<Name extends OperationName> = (
  step: ActiveStep,
  input: OperationInputs[Name],
) => Promise<Run | undefined>;
