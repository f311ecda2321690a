/** The endpoint of a session's MCP server. */
import { z } from "zod";
import { TOOL_NAMES } from "../../core/schemas/processes.ts";
import { defineRoute } from "../http/route.ts";
import { requireUsableSession } from "../services/agent/access.ts";
import { requireSession } from "../services/sessions.ts";

const mcpParams = {
  // Accepts both `tools=a,b` and `tools=a&tools=b`.
  tools: z
    .preprocess((value) => [value].flat().join().split(",").filter(Boolean), z.array(z.enum(TOOL_NAMES)))
    .optional(),
  namespace: z
    .string()
    .regex(/^[A-Za-z][\w-]{0,39}$/, "must be up to 40 letters, digits, - and _")
    .optional(),
};

/** The server is stateless, so it has no event stream to open with GET and no MCP session to end with DELETE. */
const defineMethodNotAllowedRoute = (method: "GET" | "DELETE") =>
  defineRoute({
    method,
    path: "sessions/:id/mcp",
    summary: "Returns 405, because the MCP server is stateless",
    access: "any_tool",
    query: mcpParams,
    rawResponse: "none",
    async handler(context) {
      await requireSession(context);
      await context.reply.code(405).header("allow", "POST").send();
    },
  });

export const mcpRoutes = [
  defineRoute({
    method: "POST",
    path: "sessions/:id/mcp",
    summary: "Call the session's MCP server over Streamable HTTP",
    access: "any_tool",
    query: mcpParams,
    body: z.unknown(),
    rawResponse: "json-rpc",
    async handler(context) {
      await requireUsableSession(context);
      // Imported lazily: the MCP SDK is slow to load, and many installations never use it.
      const { handleMcpRequest } = await import("../mcp/http-handler.ts");
      return handleMcpRequest(context, context.query);
    },
  }),
  defineMethodNotAllowedRoute("GET"),
  defineMethodNotAllowedRoute("DELETE"),
];
