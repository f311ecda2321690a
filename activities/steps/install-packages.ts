import { buildStageExecContext, ROOT_USER } from "../../core/exec/context.ts";
import { loadShellScript } from "../../sandbox/shell-scripts.ts";
import type { StepHandler } from "../execution/active-step.ts";
import { runStepCommand } from "../execution/step-command.ts";

/** Installs packages as root, with the script of their package manager. */
export const installPackages: StepHandler<"installPackages"> = (step, { manager, names }) =>
  runStepCommand(step, {
    context: { ...buildStageExecContext(step.spec, step.image), user: ROOT_USER, cwd: "/" },
    shell: "posix",
    script: loadShellScript("packages/common") + loadShellScript(`packages/${manager}`),
    args: names,
    idempotent: true,
  });
