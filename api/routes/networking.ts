import { isContainerCapability } from "../../core/config/capabilities.ts";
import { assertNetworkPolicyWithin } from "../../core/config/merge.ts";
import { ApiError, createValidationError } from "../../core/errors.ts";
import { allowsPackageRegistries } from "../../core/network/policy.ts";
import { networkingSchema } from "../../core/schemas/config.ts";
import { sessionResponseSchema } from "../../core/schemas/responses/sessions.ts";
import { changeNetworking } from "../../store/sessions/network-policy.ts";
import { readSpec } from "../../store/sessions/specs.ts";
import { defineRoute } from "../http/route.ts";
import { getSessionResponse, requireSession } from "../services/sessions.ts";
import { callWorker } from "../services/worker-client.ts";

export const networkingRoutes = [
  defineRoute({
    method: "POST",
    path: "sessions/:id/networking",
    summary: "Change a session's network policy. It cannot allow more than the environment's policy.",
    body: networkingSchema,
    response: sessionResponseSchema,
    async handler(context) {
      const { store, caller, body: policy } = context;
      const spec = await readSpec(store, await requireSession(context));
      if (!isContainerCapability(spec.need) && policy.type !== "unrestricted")
        throw createValidationError("type", "cannot be enforced on an ssh or local session");
      assertNetworkPolicyWithin(spec.networkingCeiling, policy, "networking");
      if (allowsPackageRegistries(policy) && !spec.readsRegistries) {
        throw createValidationError(
          "allow_package_managers",
          "must be requested when the session is created, which is when the image's registries are read",
        );
      }
      const session = await changeNetworking(store, context.id, policy, caller.owner);
      if (session.sandbox_id && (session.phase === "ready" || session.phase === "initializing")) {
        await callWorker(store, session, "enforceNetwork", {}).catch(() => {
          throw new ApiError(
            "unavailable",
            "The policy is stored, but is not enforced until a worker connects to the gateway.",
          );
        });
      }
      return getSessionResponse(context, session);
    },
  }),
];
