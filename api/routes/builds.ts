/** The two ways to prepare an environment before its sessions exist: builds of its cached stage, and its pool. */
import { z } from "zod";
import { buildResponseSchema, poolResponseSchema } from "../../core/schemas/responses/builds.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import { booleanParam, waitSecondsParam } from "../http/query-params.ts";
import { defineRoute } from "../http/route.ts";
import { getBuildResponse, requireBuild, startBuilds } from "../services/builds.ts";
import { requireEnvironment } from "../services/environments.ts";
import { getPoolResponse } from "../services/pools.ts";
import { waitUntilSetupEnds } from "../services/sessions.ts";
import { sendStepLog } from "../services/step-logs.ts";

export const buildRoutes = [
  defineRoute({
    method: "POST",
    path: "environments/:id/builds",
    summary: "Build an environment's cached stage on every active host",
    body: z.strictObject({ fresh: z.boolean().default(false) }),
    response: createPageSchema(buildResponseSchema),
    async handler(context) {
      const { id } = await requireEnvironment(context);
      return { data: await startBuilds(context, id, context.body.fresh), next_page: null };
    },
  }),
  defineRoute({
    method: "GET",
    path: "builds/:id",
    summary: "Get a build",
    query: { wait: waitSecondsParam },
    response: buildResponseSchema,
    async handler(context) {
      const build = await waitUntilSetupEnds(context, await requireBuild(context), context.query.wait);
      return getBuildResponse(context, build);
    },
  }),
  defineRoute({
    method: "GET",
    path: "builds/:id/steps/:childId/logs",
    summary: "Read or follow the log of a build's step",
    query: { follow: booleanParam.default(false) },
    rawResponse: "text",
    handler: (context) => sendStepLog(context, requireBuild, context.query.follow),
  }),
  defineRoute({
    method: "GET",
    path: "environments/:id/pool",
    summary: "Get the status of an environment's pool",
    response: poolResponseSchema,
    handler: async (context) => getPoolResponse(context, (await requireEnvironment(context)).id),
  }),
];
