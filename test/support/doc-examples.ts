import { readFileSync } from "node:fs";
import type { ApiClient } from "./api-client.ts";
import { runProcess } from "./processes.ts";

/** The API URL that the examples use. */
const DOCUMENTED_URL = "http://127.0.0.1:8710";

/**
 * Runs the `js` code blocks of the Markdown file at `pagePath` as one module, against `berth`. Returns the module's
 * stdout, and the page's `text` blocks, which document the expected output.
 */
export async function runDocExamples(berth: ApiClient, pagePath: string) {
  const blocks = [...readFileSync(pagePath, "utf8").matchAll(/^```(\w+)\n(.*?)^```$/gms)];
  const joinBlocks = (language: string) => blocks.map((block) => (block[1] === language ? block[2] : "")).join("");
  const source = joinBlocks("js").replaceAll(DOCUMENTED_URL, berth.url);
  const { code, stdout, stderr } = await runProcess(process.execPath, ["--input-type=module", "--eval", source], {
    BERTH_API_KEY: berth.apiKey,
  });
  if (code !== 0) throw new Error(`The examples in ${pagePath} exited with ${code}: ${stderr}`);
  return { actualOutput: stdout, expectedOutput: joinBlocks("text") };
}
