import { buildStageExecContext, ROOT_USER } from "../../core/exec/context.ts";
import { loadShellScript } from "../../sandbox/shell-scripts.ts";
import type { StepHandler } from "../execution/active-step.ts";
import { runStepCommand } from "../execution/step-command.ts";

/** Adds the CA certificates in `pem` to the sandbox's trust store. */
export const trustCertificates: StepHandler<"trustCertificates"> = (step, { pem }) =>
  runStepCommand(step, {
    context: { ...buildStageExecContext(step.spec, step.image, 0), user: ROOT_USER, cwd: "/" },
    shell: "posix",
    script: loadShellScript("trust-certificates"),
    stdin: Buffer.from(pem),
    idempotent: true,
  });
