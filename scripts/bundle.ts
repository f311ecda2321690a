/** The build step after `tsc`: writes the workflow and gateway bundles, the shell scripts and the JSON Schemas to `dist/`. */
import { chmod, cp, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { bundleWorkflowCode, DefaultLogger } from "@temporalio/worker";
import { build } from "esbuild";
import { buildSpecFileJsonSchema, SPEC_FILE_KINDS } from "../cli/spec/json-schema.ts";

const ROOT_DIRECTORY = resolve(import.meta.dirname, "..");
const SHELL_SCRIPT_PATHS = ["sandbox/scripts", "cli/devcontainer/probe.sh"];

const getOutputPath = (path: string) => resolve(ROOT_DIRECTORY, "dist", path);

async function bundleWorkflows(): Promise<void> {
  const workflowsPath = getOutputPath("workflows/session.js");
  const { code } = await bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger("ERROR") });
  await writeFile(getOutputPath("workflows.js"), code);
}

await Promise.all([
  bundleWorkflows(),
  build({
    entryPoints: [getOutputPath("gateway/main.js")],
    outfile: getOutputPath("gateway.cjs"),
    bundle: true,
    platform: "node",
    target: "node26",
  }),
  ...SHELL_SCRIPT_PATHS.map((path) => cp(resolve(ROOT_DIRECTORY, path), getOutputPath(path), { recursive: true })),
  ...SPEC_FILE_KINDS.map((kind) =>
    writeFile(getOutputPath(`${kind}.schema.json`), JSON.stringify(buildSpecFileJsonSchema(kind), null, 2)),
  ),
  chmod(getOutputPath("cli/main.js"), 0o755),
]);
