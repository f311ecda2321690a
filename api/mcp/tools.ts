import { Readable } from "node:stream";
import type { ToolAnnotations } from "@modelcontextprotocol/server";
import { z } from "zod";
import { base64Schema, createLineSchema } from "../../core/schemas/fields.ts";
import {
  execSchema,
  executeCodeSchema,
  fileFields,
  outputQueryFields,
  startProcessSchema,
  type ToolName,
  waitForProcessSchema,
} from "../../core/schemas/processes.ts";
import { validateInput } from "../../core/validation/validate.ts";
import type { RouteContext } from "../http/route.ts";
import { executeCode, executeCommand } from "../services/agent/exec.ts";
import { writeSandboxFile } from "../services/agent/files.ts";
import * as processes from "../services/agent/processes.ts";
import { readFileInputSchema, readFileOrDirectory } from "./read-file.ts";

interface McpTool<InputSchema extends z.ZodType = z.ZodType> {
  description: string;
  annotations: ToolAnnotations;
  inputSchema: InputSchema;
  run(context: RouteContext, input: z.output<InputSchema>): Promise<object>;
}

const READ_ONLY = { readOnlyHint: true, idempotentHint: true, destructiveHint: false, openWorldHint: false };
const IDEMPOTENT_WRITE = { readOnlyHint: false, idempotentHint: true, destructiveHint: true, openWorldHint: false };
const CODE_EXECUTION = { readOnlyHint: false, idempotentHint: false, destructiveHint: true, openWorldHint: true };

/** Returns `tool` with a `run` that first validates its input against `inputSchema`. */
function defineTool<InputSchema extends z.ZodType>(tool: McpTool<InputSchema>): McpTool {
  return { ...tool, run: (context, input) => tool.run(context, validateInput(tool.inputSchema, input)) };
}

const processIdInputSchema = z.strictObject({
  process_id: createLineSchema(128).describe("The id that start_process returned"),
});

const writeFileInputSchema = z.strictObject({
  ...fileFields,
  content: z.string(),
  encoding: z.enum(["utf8", "base64"]).default("utf8"),
});

function decodeContent(content: string, encoding: "utf8" | "base64"): Buffer {
  if (encoding === "utf8") return Buffer.from(content);
  return Buffer.from(validateInput(z.object({ content: base64Schema }), { content }).content, "base64");
}

/** Every MCP tool. Each one calls the same service function as the corresponding HTTP route. */
export const MCP_TOOLS: Record<ToolName, McpTool> = {
  start_process: defineTool({
    description: "Start a command in the background, such as a server, and return its id immediately.",
    annotations: CODE_EXECUTION,
    inputSchema: startProcessSchema,
    run: (context, input) => processes.startProcess(context, input),
  }),
  get_process_output: defineTool({
    description: "Return a process's state and its output so far, without waiting.",
    annotations: READ_ONLY,
    inputSchema: processIdInputSchema.extend(outputQueryFields),
    run: (context, input) => processes.readProcessOutputWithRetry(context, input.process_id, input),
  }),
  wait_for_process: defineTool({
    description: "Wait until a process exits or the timeout expires, and return its state and output.",
    annotations: READ_ONLY,
    inputSchema: processIdInputSchema.extend(waitForProcessSchema.shape),
    run: (context, input) => processes.waitForProcess(context, input.process_id, input),
  }),
  kill_process: defineTool({
    description: "Stop a process and its children: SIGTERM, then SIGKILL after 5 seconds. Its output is kept.",
    annotations: IDEMPOTENT_WRITE,
    inputSchema: processIdInputSchema,
    run: (context, input) => processes.killProcess(context, input.process_id),
  }),
  release_process: defineTool({
    description: "Delete a process's record and output, killing it first if it is running.",
    annotations: IDEMPOTENT_WRITE,
    inputSchema: processIdInputSchema,
    run: (context, input) => processes.releaseProcess(context, input.process_id),
  }),
  list_processes: defineTool({
    description: "List the processes that have been started and not released.",
    annotations: READ_ONLY,
    inputSchema: z.strictObject({}),
    run: async (context) => ({ processes: await processes.listProcesses(context) }),
  }),
  execute_command: defineTool({
    description: "Run a command to completion, and return its exit code and output.",
    annotations: CODE_EXECUTION,
    inputSchema: execSchema,
    run: executeCommand,
  }),
  execute_code: defineTool({
    description: "Run Python, Node or shell code to completion, and return its exit code and output.",
    annotations: CODE_EXECUTION,
    inputSchema: executeCodeSchema,
    run: executeCode,
  }),
  read_file: defineTool({
    description: "Read a file as UTF-8 text, or in base64 if it is binary. For a directory, list its entries.",
    annotations: READ_ONLY,
    inputSchema: readFileInputSchema,
    run: readFileOrDirectory,
  }),
  write_file: defineTool({
    description: "Create or replace a file, creating its parent directories as needed.",
    annotations: IDEMPOTENT_WRITE,
    inputSchema: writeFileInputSchema,
    run: (context, { content, encoding, ...file }) =>
      writeSandboxFile(context, file, Readable.from([decodeContent(content, encoding)])),
  }),
};
