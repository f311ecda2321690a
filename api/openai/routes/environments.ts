import { z } from "zod";
import { ApiError } from "../../../core/errors.ts";
import { isPathWithin } from "../../../core/exec/paths.ts";
import { DEFAULT } from "../../../core/limits.ts";
import { absolutePathSchema } from "../../../core/schemas/fields.ts";
import { listOpenAISessions } from "../../../store/sessions/openai-sessions.ts";
import { defineRoute, type RouteContext } from "../../http/route.ts";
import { listSandboxFiles } from "../../services/agent/files.ts";
import { waitForUsableSession, writeFileResource } from "../../services/live-files.ts";
import { createHostedEnvironment, requireHostedEnvironment } from "../hosted-environments.ts";
import { buildListQuery, createHostedEnvironmentSchema, hostedFileSchema } from "../request-schemas.ts";
import {
  createOpenAiListSchema,
  type OpenAiEnvironmentFile,
  type OpenAiEnvironmentFileList,
  openAiEnvironmentFileListSchema,
  openAiEnvironmentFileSchema,
  openAiEnvironmentSchema,
} from "../response-schemas.ts";
import { serializeOpenAiEnvironment, serializeOpenAiEnvironmentFile, serializeOpenAiList } from "../serializers.ts";
import { walkFiles } from "../walk-files.ts";

/** OpenAI's API cannot delete an environment, so one that never gets a session must expire. */
const UNATTACHED_IDLE_TIMEOUT_SECONDS = 300;

const { after: _after, ...limitAndOrderParams } = buildListQuery();

const listFilesParams = {
  ...limitAndOrderParams,
  path: absolutePathSchema
    .refine((path) => isPathWithin(DEFAULT.cwd, path), `must be inside ${DEFAULT.cwd}`)
    .default(DEFAULT.cwd),
  page: z.base64url({ error: "must be the next value of an earlier response" }).optional(),
};

/** Returns one page of the files under `path`. A page cursor is the last file's relative path in base64url. */
async function listEnvironmentFiles(
  context: RouteContext,
  { limit, order, path, page }: z.output<z.ZodObject<typeof listFilesParams>>,
): Promise<OpenAiEnvironmentFileList> {
  const cursor = page ? Buffer.from(page, "base64url").toString().split("/") : [];
  const listDirectory = async (directory: string) => {
    if (context.signal.aborted) throw new ApiError("unavailable", "This process is stopping. Try again.");
    return listSandboxFiles(context, directory);
  };
  const files: OpenAiEnvironmentFile[] = [];
  // One file beyond `limit` shows that there is another page.
  for await (const file of walkFiles(listDirectory, path, order, cursor)) {
    files.push(serializeOpenAiEnvironmentFile(context.id, file));
    if (files.length > limit) break;
  }
  const lastRelativePath = files.length > limit ? files[limit - 1]?.path.slice(path.length + 1) : undefined;
  const next = lastRelativePath ? Buffer.from(lastRelativePath).toString("base64url") : null;
  return { object: "list", data: files.slice(0, limit), has_more: next !== null, next };
}

export const openAiEnvironmentRoutes = [
  defineRoute({
    method: "POST",
    path: "agents/environments",
    summary: "Create a sandbox to which a session can be attached later",
    idempotent: true,
    body: createHostedEnvironmentSchema,
    response: openAiEnvironmentSchema,
    async handler(context) {
      const sessionFields = { idle_timeout_seconds: UNATTACHED_IDLE_TIMEOUT_SECONDS };
      const record = await createHostedEnvironment(context, context.body.environment, sessionFields, null);
      return serializeOpenAiEnvironment(record);
    },
  }),
  defineRoute({
    method: "GET",
    path: "agents/environments",
    summary: "List the sandboxes that were created through this API",
    query: { ...buildListQuery(), type: z.literal("openai_hosted").optional() },
    response: createOpenAiListSchema(openAiEnvironmentSchema),
    async handler({ store, caller, query }) {
      const page = await listOpenAISessions(store, caller, "environments", { ...query, page: query.after });
      return serializeOpenAiList(page, serializeOpenAiEnvironment);
    },
  }),
  defineRoute({
    method: "GET",
    path: "agents/environments/:id",
    summary: "Get a sandbox's status",
    response: openAiEnvironmentSchema,
    handler: async (context) => serializeOpenAiEnvironment(await requireHostedEnvironment(context)),
  }),
  defineRoute({
    method: "POST",
    path: "agents/environments/:id/files",
    summary: "Write a file into the sandbox after its setup has ended",
    body: hostedFileSchema,
    response: openAiEnvironmentFileSchema,
    async handler(context) {
      const { type: _, path, ...source } = context.body;
      await requireHostedEnvironment(context);
      await waitForUsableSession(context);
      return serializeOpenAiEnvironmentFile(context.id, await writeFileResource(context, source, { path }));
    },
  }),
  defineRoute({
    method: "GET",
    path: "agents/environments/:id/files",
    summary: "List the regular files under a directory of the sandbox's workspace, recursively",
    query: listFilesParams,
    response: openAiEnvironmentFileListSchema,
    async handler(context) {
      await requireHostedEnvironment(context);
      await waitForUsableSession(context);
      return listEnvironmentFiles(context, context.query);
    },
  }),
];
