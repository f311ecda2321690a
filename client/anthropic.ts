/** `import "berth/anthropic"` adds Berth's fields to the types of `@anthropic-ai/sdk`. It has no runtime effect. */
import type {} from "@anthropic-ai/sdk";
import type { ConfigInput } from "../core/schemas/config.ts";
import type { CreateSessionInput } from "../core/schemas/requests.ts";
import type { ResourceView } from "../core/schemas/responses/resources.ts";
import type { SessionExtras } from "../core/schemas/responses/sessions.ts";
import type { Phase } from "../core/session/phases.ts";

type BerthConfigFields = Omit<ConfigInput, "type" | "networking" | "packages">;
type BerthCreateSessionFields = Pick<
  CreateSessionInput,
  "config" | "post_create_command" | "ttl_seconds" | "idle_timeout_seconds"
>;

declare module "@anthropic-ai/sdk/resources/beta/environments/environments" {
  interface BetaCloudConfigParams extends BerthConfigFields {}
  interface BetaCloudConfig extends Omit<BerthConfigFields, "env" | "resources"> {
    resources?: ResourceView[];
  }
  interface EnvironmentListParams {
    name?: string;
  }
}

declare module "@anthropic-ai/sdk/resources/beta/sessions/sessions" {
  interface SessionCreateParams extends BerthCreateSessionFields {}
  interface BetaManagedAgentsSession extends SessionExtras {}
  interface SessionListParams {
    phase?: Phase | Phase[];
    host?: string;
    environment_id?: string;
    metadata?: Record<string, string>;
  }
  interface BetaManagedAgentsFileResourceParams {
    mode?: string | number;
  }
}
