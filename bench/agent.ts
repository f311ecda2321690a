/** Benchmarks of a ready session: a trivial command, and uploading and downloading a large file. */
import { statSync } from "node:fs";
import { join } from "node:path";
import { runOrThrow } from "../test/support/processes.ts";
import { execInContainer } from "./docker.ts";
import type { BenchmarkEnvironment } from "./environment.ts";
import { readMemoryMb } from "./resource-usage.ts";
import { measureCases, printComparison } from "./statistics.ts";

export async function benchmarkExec(environment: BenchmarkEnvironment): Promise<void> {
  const berth = await environment.startBerth();
  const session = await berth.createReadySession({ config: {} });
  const container = session.sandbox?.id ?? "";
  const durations = await measureCases(environment.getIterations(200), {
    "Berth, through a shell": () => berth.runShell(session, "echo hi"),
    "Berth, with args": () => berth.exec(session, "echo", { args: ["hi"] }),
    "Docker's exec API": () => execInContainer(container, ["echo", "hi"]),
  });
  printComparison("One trivial command", durations);
}

export async function benchmarkFileTransfer(environment: BenchmarkEnvironment): Promise<void> {
  const berth = await environment.startBerth();
  const session = await berth.createReadySession({ config: {} });
  const bytes = environment.scaleSize(1024) * 2 ** 20;
  const [source, copy] = [join(berth.rootDir, "source"), join(berth.rootDir, "copy")];
  await runOrThrow("sh", ["-c", `head -c ${bytes} /dev/urandom >"$0"`, source]);
  const sandboxPath = `${session.sandbox?.id}:/workspace/big`;
  const daemons = { API: berth.api, worker: berth.worker };
  const before = Object.values(daemons).map((daemon) => readMemoryMb(daemon, "VmRSS"));

  const runCurl = (...args: string[]) =>
    runOrThrow("curl", [
      "-fsS",
      "-H",
      `x-api-key: ${berth.apiKey}`,
      ...args,
      `${berth.url}/v1/sessions/${session.id}/files?path=big`,
    ]);
  // Each transfer starts with no destination file, and with the previous transfer's writes synced to disk.
  const withCleanup = (cleanUp: () => Promise<unknown>, transfer: () => Promise<unknown>) => () =>
    transfer().then(() => () => cleanUp().then(() => runOrThrow("sync", [])));
  const verifyAndRemoveUpload = () => berth.runShell(session, `test "$(wc -c <big)" = ${bytes} && rm big`);
  const verifyAndRemoveDownload = async () => runOrThrow(statSync(copy).size === bytes ? "rm" : "false", [copy]);
  const uploadDurations = await measureCases(environment.getIterations(5), {
    "Berth, with curl": withCleanup(verifyAndRemoveUpload, () => runCurl("-T", source)),
    "docker cp": withCleanup(verifyAndRemoveUpload, () => runOrThrow("docker", ["cp", source, sandboxPath])),
  });
  printComparison(`${bytes / 2 ** 20} MiB into a sandbox`, uploadDurations);
  await runCurl("-T", source);
  const downloadDurations = await measureCases(environment.getIterations(5), {
    "Berth, with curl": withCleanup(verifyAndRemoveDownload, () => runCurl("-o", copy)),
    "docker cp": withCleanup(verifyAndRemoveDownload, () => runOrThrow("docker", ["cp", sandboxPath, copy])),
  });
  printComparison(`${bytes / 2 ** 20} MiB out of a sandbox`, downloadDurations);
  for (const [index, [name, daemon]] of Object.entries(daemons).entries()) {
    console.log(
      `  the ${name}'s peak memory is ${(readMemoryMb(daemon, "VmHWM") - (before[index] ?? 0)).toFixed(0)} MB above its baseline`,
    );
  }
}
