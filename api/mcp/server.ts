import { type CallToolResult, ProtocolError, ProtocolErrorCode, Server } from "@modelcontextprotocol/server";
import { z } from "zod";
import { TOOL_NAMES, type ToolName } from "../../core/schemas/processes.ts";
import { reportRequestError } from "../http/errors.ts";
import type { RouteContext } from "../http/route.ts";
import { withAuditEntry } from "../telemetry/audit.ts";
import { MCP_TOOLS } from "./tools.ts";

const SERVER_INFO = { name: "berth", version: "1" };
const MAX_QUOTED_NAME_LENGTH = 100;

export interface McpServerOptions {
  /** Restricts the server to these tools. It cannot add a tool that the caller's token was not granted. */
  tools?: ToolName[] | undefined;
  /** Renames each tool to `NAMESPACE_NAME`. */
  namespace?: string | undefined;
}

/** Returns the tools that the caller may use, keyed by the names that the client sees. */
function selectTools({ caller }: RouteContext, { tools, namespace }: McpServerOptions): Map<string, ToolName> {
  const requestedTools = tools ?? TOOL_NAMES;
  const grantedTools = caller.grant?.tools ?? TOOL_NAMES;
  const toolNames = TOOL_NAMES.filter((name) => requestedTools.includes(name) && grantedTools.includes(name));
  return new Map(toolNames.map((name) => [namespace ? `${namespace}_${name}` : name, name]));
}

/** Runs a tool. An error becomes a tool result, not a protocol error, so that the model can read it and react. */
async function callTool(context: RouteContext, name: ToolName, input: unknown): Promise<CallToolResult> {
  try {
    const result = await withAuditEntry(context.request, `MCP ${name}`, input, () =>
      MCP_TOOLS[name].run(context, input),
    );
    return { content: [{ type: "text", text: JSON.stringify(result) }], structuredContent: result };
  } catch (error) {
    return { content: [{ type: "text", text: reportRequestError(error, context.request).message }], isError: true };
  }
}

/**
 * Creates an MCP server for one request. It uses the SDK's low-level `Server`, because `McpServer` validates tool input
 * itself, which would replace Berth's error messages and leave invalid calls out of the audit log.
 */
export function createMcpServer(context: RouteContext, options: McpServerOptions): Server {
  const toolByExposedName = selectTools(context, options);
  const server = new Server(SERVER_INFO, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", () => ({
    tools: Array.from(toolByExposedName, ([exposedName, toolName]) => {
      const { description, inputSchema, annotations } = MCP_TOOLS[toolName];
      const jsonSchema: object = z.toJSONSchema(inputSchema, { io: "input" });
      return { name: exposedName, description, inputSchema: { ...jsonSchema, type: "object" as const }, annotations };
    }),
  }));
  server.setRequestHandler("tools/call", ({ params }) => {
    const toolName = toolByExposedName.get(params.name);
    if (toolName) return callTool(context, toolName, params.arguments ?? {});
    const quotedName = params.name.slice(0, MAX_QUOTED_NAME_LENGTH);
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool ${quotedName} here.`);
  });
  return server;
}
