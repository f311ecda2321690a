import { booleanParam } from "../http/query-params.ts";
import { defineRoute } from "../http/route.ts";
import { requireSession } from "../services/sessions.ts";
import { sendStepLog } from "../services/step-logs.ts";

export const stepLogRoutes = [
  defineRoute({
    method: "GET",
    path: "sessions/:id/steps/:childId/logs",
    summary: "Read or follow the log of a step, identified by its ID or name",
    query: { follow: booleanParam.default(false) },
    rawResponse: "text",
    handler: (context) => sendStepLog(context, requireSession, context.query.follow),
  }),
];
