import { cpSync, mkdtempDisposableSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { FAULT_GROUPS } from "../../harness/chaos/fault-groups.ts";
import { FAILPOINT_PATTERNS_BY_TYPE } from "../../harness/chaos/report.ts";
import { type ProcessResult, runProcess } from "../../support/processes.ts";
import { describeWithIsolatedEngine } from "./helpers.ts";

const TIMEOUT_MS = 400_000;
const RUNNER_LOCK_STATEMENT = 'berth_acquire_lock "$b_parent_pid" || exit';

const runChaosHarness = (args: string[], env = {}) =>
  runProcess(process.execPath, ["test/harness/chaos/main.ts", ...args], env);

/** Copies the build into `directory`, with a runner that starts a command without its lock. Returns the copy's path. */
function createBuildWithoutRunnerLock(directory: string): string {
  const distDirectory = join(directory, "dist");
  cpSync("dist", distDirectory, { recursive: true });
  for (const name of ["package.json", "node_modules"]) symlinkSync(resolve(name), join(directory, name));
  const runnerPath = join(distDirectory, "sandbox/scripts/runner.sh");
  const runnerScript = readFileSync(runnerPath, "utf8");
  expect(runnerScript).toContain(RUNNER_LOCK_STATEMENT);
  writeFileSync(runnerPath, runnerScript.replace(RUNNER_LOCK_STATEMENT, ":"));
  return distDirectory;
}

describeWithIsolatedEngine("a seeded chaos run with one fault of each kind", () => {
  let result: ProcessResult;
  beforeAll(async () => {
    const faultKindCount = FAULT_GROUPS.flatMap(({ faults }) => faults).length;
    result = await runChaosHarness(["--seed", "1", "--faults", String(faultKindCount)]);
  }, TIMEOUT_MS);

  test("finds no violation", () => {
    expect(result.stdout + result.stderr).not.toContain("To reproduce");
    expect(result).toMatchObject({ code: 0 });
  });

  test.each(FAULT_GROUPS.flatMap(({ faults }) => faults.map(({ name }) => name)))("injects the fault: %s", (name) => {
    expect(result.stdout).toMatch(new RegExp(`${RegExp.escape(name)} +[1-9]`));
  });

  test.each(Object.keys(FAILPOINT_PATTERNS_BY_TYPE))("reaches a failpoint %s", (type) => {
    expect(result.stdout).toMatch(new RegExp(`${type} +\\d+ of [1-9]`));
  });
});

describeWithIsolatedEngine("a chaos run against a runner without its lock (negative control)", () => {
  let result: ProcessResult;
  beforeAll(async () => {
    using directory = mkdtempDisposableSync(join(tmpdir(), "berth-negative-control-"));
    const distDirectory = createBuildWithoutRunnerLock(directory.path);
    const args = ["--seed", "1", "--faults", "8", "--only", "connections closed", "--dist", distDirectory];
    result = await runChaosHarness(args, { TMPDIR: directory.path });
  }, TIMEOUT_MS);

  test("reports repeated commands", () => {
    expect(result.stdout).toMatch(/repeated commands \(G1\) +[1-9]/);
  });

  test("prints the command that reproduces the run", () => {
    expect(result.stdout).toContain('To reproduce: npm run chaos -- --seed 1 --faults 8 --only "connections closed"');
  });

  test("exits with code 1", () => {
    expect(result.code).toBe(1);
  });
});
