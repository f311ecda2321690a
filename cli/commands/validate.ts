import { DevContainerFile } from "../devcontainer/devcontainer-file.ts";
import { findDevContainerFile } from "../devcontainer/find.ts";
import { formatTable } from "../output/format.ts";
import { type JsonOption, printJson, printLine } from "../output/print.ts";
import type { SourceOptions } from "../spec/local-resources.ts";
import { isEnvironmentFile, prepareSpecRequest } from "../spec/prepare-request.ts";
import { SpecFile } from "../spec/spec-file.ts";

/** Validates a dev container, session or environment file. Adds a note about what the plan omits without a server. */
function validateFile(path: string, options: SourceOptions) {
  const devContainerPath = findDevContainerFile(path);
  if (devContainerPath) {
    const request = new DevContainerFile(devContainerPath, options).prepareRequest();
    const note = "The plan omits the settings of the image's devcontainer.metadata label, which requires an engine.";
    return { ...request, kind: "devcontainer", path: devContainerPath, notes: [...request.notes, note] };
  }
  const file = new SpecFile(path);
  const kind = isEnvironmentFile(file) ? "environment" : "session";
  const request = prepareSpecRequest(file, kind, options);
  const { environment_id } = request.body;
  const notes = environment_id ? [`The plan omits the settings of ${environment_id}, which are on the server.`] : [];
  return { ...request, kind, path, notes: [...request.notes, ...notes] };
}

/** `berth validate`: validates a file without a server, and prints its plan. */
export function validateFileCommand(inputPath = ".", options: JsonOption & SourceOptions): void {
  const { kind, path, body, plan, notes } = validateFile(inputPath, options);
  const steps = plan.map(({ id, kind, name }) => ({ id, kind, name }));
  if (options.json) {
    printJson({ valid: true, kind, environment_id: body.environment_id ?? null, steps, notes });
    return;
  }
  const table = formatTable([["STEP", "KIND", "NAME"], ...steps.map(Object.values)]);
  printLine([`${path} is valid. Its plan:`, table, ...notes].join("\n"));
}
