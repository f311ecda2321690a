/** MCP's Streamable HTTP transport. Each request gets a new server, so any API replica can handle it. */
import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  createMcpHandler,
  isLegacyRequest,
  localhostAllowedOrigins,
  type Server,
  validateOriginHeader,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { ApiError } from "../../core/errors.ts";
import { getApiUrl } from "../../platform/config/settings.ts";
import type { RouteContext } from "../http/route.ts";
import { createMcpServer, type McpServerOptions } from "./server.ts";

/** Rejects a request from a web page on another host. The MCP specification requires this against DNS rebinding. */
function assertOriginAllowed({ request, settings }: RouteContext): void {
  const apiHostname = new URL(getApiUrl(settings)).hostname;
  const { origin } = request.headers;
  if (validateOriginHeader(origin, [apiHostname, ...localhostAllowedOrigins()]).ok) return;
  const message = `The Origin header ${origin?.slice(0, 200)} is not allowed. Its host must be ${apiHostname} or localhost.`;
  throw new ApiError("forbidden", message);
}

/** Handles revision 2025-11-25 and earlier with JSON responses. The SDK's own fallback would send server-sent events. */
async function handleLegacyRequest(server: Server, request: Request, parsedBody: unknown): Promise<Response> {
  const transport = new WebStandardStreamableHTTPServerTransport({
    sessionIdGenerator: undefined,
    enableJsonResponse: true,
  });
  await server.connect(transport);
  return transport.handleRequest(request, { parsedBody });
}

/** Handles one MCP request of any supported protocol revision, and sends the response. */
export async function handleMcpRequest(context: RouteContext, options: McpServerOptions): Promise<void> {
  assertOriginAllowed(context);
  const { request, reply } = context;
  const parsedBody = request.body;
  const server = createMcpServer(context, options);
  const handleNodeRequest = toNodeHandler({
    fetch: async (webRequest) =>
      (await isLegacyRequest(webRequest, parsedBody))
        ? handleLegacyRequest(server, webRequest, parsedBody)
        : createMcpHandler(() => server, { legacy: "reject" }).fetch(webRequest, { parsedBody }),
  });

  // The SDK writes to the raw response, which does not yet have the headers that Fastify's hooks set.
  reply.hijack();
  for (const [name, value] of Object.entries(reply.getHeaders())) reply.raw.setHeader(name, value ?? "");
  reply.raw.once("close", () => void server.close());
  await handleNodeRequest(request.raw, reply.raw, parsedBody);
}
