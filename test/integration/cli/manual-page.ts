import { readFileSync } from "node:fs";
import { writeFiles } from "../../support/file-tree.ts";
import { type EnvOverrides, runProcess } from "../../support/processes.ts";

const FILE_MARKER = "file=";

/**
 * Runs the examples of the Markdown page at `pagePath` in `directory`. A code block marked `file=NAME` is written to
 * that file, and the blocks marked `run` form one shell script. `expectedLines` are the texts after `# →` or `// →`.
 */
export async function runManualPage(pagePath: string, directory: string, env: EnvOverrides) {
  const blocks = [...readFileSync(pagePath, "utf8").matchAll(/^```\w+ (\S+)\n(.*?)^```$/gms)];
  let script = "";
  const expectedLines: string[] = [];
  for (const [, marker = "", content = ""] of blocks) {
    if (marker === "run") script += content;
    if (marker.startsWith(FILE_MARKER)) writeFiles(directory, { [marker.slice(FILE_MARKER.length)]: content });
    for (const [, line = ""] of content.matchAll(/(?:#|\/\/) → (.*)/g)) expectedLines.push(line);
  }
  const args = ["-euo", "pipefail", "-c", `cd "$0"\n${script}`, directory];
  const { code, stdout, stderr } = await runProcess("bash", args, env);
  if (code !== 0) throw new Error(`The examples in ${pagePath} exited with ${code}: ${stderr}`);
  return { actualLines: stdout.split("\n"), expectedLines };
}
