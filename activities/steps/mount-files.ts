import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { ROOT_USER } from "../../core/exec/context.ts";
import { getParentPath } from "../../core/exec/paths.ts";
import { formatCommandLine, type ShellArgument } from "../../core/exec/shell-quoting.ts";
import type { MountedFile } from "../../core/plan/spec.ts";
import { encodePrintfFormat, loadShellScript } from "../../sandbox/shell-scripts.ts";
import { getRetainedFile, openFileStream } from "../../store/resources/files.ts";
import type { Store } from "../../store/store.ts";
import type { StepHandler } from "../execution/active-step.ts";
import { runStepCommand } from "../execution/step-command.ts";

/** Keeps each call below the limit on the length of a command line. */
const MAX_PATHS_PER_CALL = 200;
const MAX_CONCURRENT_READS = 32;

function splitIntoChunks<Item>(items: Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}

/** Lists every ancestor directory of `files`, with parents before their children. */
function listParentDirectories(files: MountedFile[]): string[] {
  const directories = new Set<string>();
  for (const file of files) {
    for (let path = getParentPath(file.path); path !== "/" && !directories.has(path); path = getParentPath(path))
      directories.add(path);
  }
  return [...directories].sort();
}

/** Writes many small files in one run. Its stdin is a script that calls the functions of `mount-files.sh`. */
export const mountFiles: StepHandler<"mountFiles"> = async (step, { files }) => {
  const context = step.buildContext();
  const { owner, resolvePath } = await step.getShell(context.user);
  const buildCalls = (leadingArgs: ShellArgument[], paths: string[]) =>
    splitIntoChunks(paths.map(resolvePath), MAX_PATHS_PER_CALL).map((chunk) => [...leadingArgs, ...chunk]);
  const calls = buildCalls(["create_directories"], listParentDirectories(files));
  for (const chunk of splitIntoChunks(files, MAX_CONCURRENT_READS)) {
    const writeCalls = chunk.map(async ({ path, source }) => [
      "write_file",
      resolvePath(path),
      encodePrintfFormat(await readFileContent(step.host.store, source)),
    ]);
    calls.push(...(await Promise.all(writeCalls)));
  }
  for (const mode of new Set(files.map((file) => file.mode))) {
    calls.push(
      ...buildCalls(
        ["set_permissions", mode.toString(8)],
        files.flatMap((file) => (file.mode === mode ? file.path : [])),
      ),
    );
  }
  const callScript = Buffer.from(`${calls.map(formatCommandLine).join("\n")}\n`);
  return runStepCommand(step, {
    context: { ...context, user: ROOT_USER, cwd: "/", env: {} },
    shell: "posix",
    script: loadShellScript("mount-files"),
    args: [owner],
    stdin: { size: callScript.length, open: () => Readable.from([callScript]) },
    idempotent: true,
  });
};

async function readFileContent(store: Store, source: MountedFile["source"]): Promise<Buffer> {
  if ("base64" in source) return Buffer.from(source.base64, "base64");
  return buffer(openFileStream(store, await getRetainedFile(store, source.fileId)));
}
