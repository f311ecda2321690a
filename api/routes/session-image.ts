import { ApiError } from "../../core/errors.ts";
import { sessionImageResponseSchema } from "../../core/schemas/responses/sessions.ts";
import { findSandbox, getSandboxImage } from "../../store/sandboxes/sandboxes.ts";
import { defineRoute } from "../http/route.ts";
import { requireSession } from "../services/sessions.ts";

/** An image is readable only through a session that was allowed to use it, so no tenant can inspect another's image. */
export const sessionImageRoutes = [
  defineRoute({
    method: "GET",
    path: "sessions/:id/image",
    summary: "Get the user, environment variables and dev container label of a session's image",
    response: sessionImageResponseSchema,
    async handler(context) {
      const session = await requireSession(context);
      const sandbox = await findSandbox(context.store, session.sandbox_id);
      if (!sandbox?.image) throw new ApiError("session_not_ready", "The session has no image.");
      const { digest, user, env, devcontainerMetadata = null } = getSandboxImage(context.store, session, sandbox);
      return { type: "image", digest, user, env, devcontainer_metadata: devcontainerMetadata };
    },
  }),
];
