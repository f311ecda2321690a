import type { Route } from "../http/route.ts";
import { agentRoutes } from "./agents.ts";
import { approvalRoutes } from "./approvals.ts";
import { artifactRoutes } from "./artifacts.ts";
import { auditRoutes } from "./audit.ts";
import { buildRoutes } from "./builds.ts";
import { environmentRoutes } from "./environments.ts";
import { eventRoutes } from "./events.ts";
import { fileRoutes } from "./files.ts";
import { hostRoutes } from "./hosts.ts";
import { keyRoutes } from "./keys.ts";
import { maintenanceRoutes } from "./maintenance.ts";
import { mcpRoutes } from "./mcp.ts";
import { networkingRoutes } from "./networking.ts";
import { processRoutes } from "./processes.ts";
import { sessionFileRoutes } from "./session-files.ts";
import { sessionImageRoutes } from "./session-image.ts";
import { sessionResourceRoutes } from "./session-resources.ts";
import { sessionRoutes } from "./sessions.ts";
import { stepLogRoutes } from "./step-logs.ts";
import { tokenRoutes } from "./tokens.ts";
import { tunnelRoutes } from "./tunnels.ts";
import { vaultRoutes } from "./vaults.ts";
import { webhookRoutes } from "./webhooks.ts";

/** The routes of the native API, which extends Anthropic's. Their paths are relative to `/v1/`. */
export const NATIVE_ROUTES: Route[] = [
  ...environmentRoutes,
  ...buildRoutes,
  ...fileRoutes,
  ...sessionRoutes,
  ...sessionResourceRoutes,
  ...eventRoutes,
  ...stepLogRoutes,
  ...processRoutes,
  ...sessionFileRoutes,
  ...sessionImageRoutes,
  ...tunnelRoutes,
  ...tokenRoutes,
  ...mcpRoutes,
  ...artifactRoutes,
  ...approvalRoutes,
  ...networkingRoutes,
  ...vaultRoutes,
  ...agentRoutes,
  ...keyRoutes,
  ...hostRoutes,
  ...maintenanceRoutes,
  ...auditRoutes,
  ...webhookRoutes,
];
