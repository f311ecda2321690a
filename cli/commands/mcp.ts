import type { ToolName } from "../../core/schemas/processes.ts";
import { createApiClient } from "../connect.ts";
import { printJson } from "../output/print.ts";

interface McpOptions {
  ttl?: number;
  /** Each element may be a comma-separated list. */
  tools?: string[];
  credentials?: string[];
  namespace?: string;
}

/** `berth mcp`: creates a session token and prints an MCP client configuration that contains it. */
export async function printMcpConfigCommand(sessionId: string, options: McpOptions): Promise<void> {
  // The API validates the tool names.
  const tools = options.tools?.flatMap((names) => names.split(",")) as ToolName[] | undefined;
  const { token, mcp_url, expires_at } = await createApiClient().sandbox(sessionId).createToken({
    ttl_seconds: options.ttl,
    tools,
    credential_ids: options.credentials,
  });
  const url = options.namespace ? `${mcp_url}?${new URLSearchParams({ namespace: options.namespace })}` : mcp_url;
  printJson({ mcpServers: { berth: { type: "http", url, headers: { Authorization: `Bearer ${token}` } } } });
  process.stderr.write(`The token is valid only for this session, and expires at ${expires_at}.\n`);
}
