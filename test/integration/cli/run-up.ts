import type { Session } from "../../../client/client.ts";
import type { Installation } from "../../support/installation.ts";
import type { EnvOverrides } from "../../support/processes.ts";

/** Runs `berth up --json`. Returns its exit code, its progress output and the session. Throws if there is no session. */
export async function runUp(berth: Installation, args: string[], env: EnvOverrides = {}) {
  const { code, stdout, stderr } = await berth.runCli(["up", "--json", ...args], env);
  if (!stdout) throw new Error(`berth up exited with ${code}: ${stderr}`);
  const session: Session = JSON.parse(stdout);
  return { code, progress: stderr, session };
}

export type UpResult = Awaited<ReturnType<typeof runUp>>;
