/**
 * The current runner, in a local shell, on the run journal that the release wrote. Never call `Run.stop` here: the
 * journal has the process IDs of a container, which identify unrelated processes on this machine.
 */
import { type DisposableTempDir, mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ROOT_USER } from "../../../core/exec/context.ts";
import { localTransport } from "../../../sandbox/providers/local/transport.ts";
import { OutputTail } from "../../../sandbox/runner/output-tail.ts";
import type { Run } from "../../../sandbox/runner/run.ts";
import { SandboxShell } from "../../../sandbox/runner/sandbox-shell.ts";
import { getFixturePaths } from "../../fixtures/format-1/fixture.ts";
import { manifest } from "../../fixtures/format-1/recording.ts";
import { runOrThrow } from "../../support/processes.ts";

const MAX_POLL_INTERVAL_MS = 100;
const { running, truncated, ...finishedRuns } = manifest.runs;

let root: DisposableTempDir;
let shell: SandboxShell;

/** Waits until no process holds `run`, and returns its exit status and the last `maxBytes` of each stream. */
async function followRun(run: Run, maxBytes = 1024) {
  const [out, err] = [new OutputTail(maxBytes, []), new OutputTail(maxBytes, [])];
  const exit = await run.followOutput({ out, err }, AbortSignal.timeout(10_000), MAX_POLL_INTERVAL_MS);
  return { exit, stdout: `${out.bytes}`, stderr: `${err.bytes}`, cursor: `${out.offset}.${err.offset}` };
}

const startRun = (run: Run) =>
  run.start({ shell: "posix", args: [], cwd: root.path, env: {}, timeoutSeconds: null, splitStreams: true });

// The runner uses /proc.
(process.platform === "linux" ? describe : describe.skip)("a recorded run journal", () => {
  beforeEach(async () => {
    root = mkdtempDisposableSync(join(tmpdir(), "berth-journal-"));
    await runOrThrow("tar", ["-xzf", getFixturePaths().runJournal, "-C", root.path]);
    shell = await SandboxShell.open(ROOT_USER, localTransport.spawn, (path) => root.path + path);
  });

  afterEach(() => {
    shell.close();
    root.remove();
  });

  test.each(Object.entries(finishedRuns))("has the exit status of the run %s", async (_name, { runId, report }) => {
    const expected = { code: report.exit_code, timedOut: report.timed_out, oomKilled: report.oom_killed };
    expect(await shell.getRun(runId).getState()).toEqual(expected);
  });

  test.each(Object.entries(finishedRuns))("has the output of the run %s", async (_name, { runId, report }) => {
    const { stdout, stderr, cursor } = report;
    expect(await followRun(shell.getRun(runId))).toMatchObject({ stdout, stderr, cursor });
  });

  test("has the end of an output whose first segments were dropped", async () => {
    const { stdout, cursor } = truncated.report;
    expect(await followRun(shell.getRun(truncated.runId), stdout.length)).toMatchObject({ stdout, cursor });
  });

  test("does not start a finished run again", async () => {
    const run = shell.getRun(finishedRuns.failed.runId);
    const before = await followRun(run);
    await startRun(run);
    expect(await followRun(run)).toEqual(before);
  });

  test("shows a running command as claimed", async () => {
    expect(await shell.getRun(running.runId).getState()).toBe("claimed");
  });

  test("has the output, and no exit status, of a claimed run whose supervisor is gone", async () => {
    expect(await followRun(shell.getRun(running.runId))).toMatchObject({ exit: undefined, stdout: "still running\n" });
  });

  test("shows a run that was never started as unclaimed", async () => {
    expect(await shell.getRun(manifest.unclaimedRunId).getState()).toBe("unclaimed");
  });

  test("starts the script of an unclaimed run", async () => {
    const run = shell.getRun(manifest.unclaimedRunId);
    await startRun(run);
    expect(await followRun(run)).toMatchObject({ exit: { code: 7 }, stdout: "step ran\n" });
  });
});
