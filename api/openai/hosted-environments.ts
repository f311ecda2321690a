/** An OpenAI environment and the OpenAI session attached to it are one native session, and share its ID. */

import { canAccess } from "../../core/auth/access-control.ts";
import { mergeConfig } from "../../core/config/merge.ts";
import { patchFields } from "../../core/config/patch.ts";
import type { Config } from "../../core/schemas/config.ts";
import type { CreateSessionRequest } from "../../core/schemas/requests.ts";
import type { OpenAIAgentInfo, OpenAIEnvironmentInfo } from "../../core/stored/openai.ts";
import { findEnvironment } from "../../store/resources/environments.ts";
import { findFiles } from "../../store/resources/files.ts";
import {
  findOpenAISession,
  type OpenAISessionRecord,
  recordOpenAISession,
} from "../../store/sessions/openai-sessions.ts";
import { requireFound } from "../http/assertions.ts";
import type { RouteContext } from "../http/route.ts";
import { createReadBackErrorHandler, createSessionIdempotently } from "../services/session-creation.ts";
import { resolveSessionRequest } from "../services/spec-resolution.ts";
import { buildNativeConfig, buildSessionFields, serializeOpenAiConfig } from "./config-translation.ts";
import { createErrorTranslator } from "./error-translation.ts";
import { CONTAINER_SIZES, type HostedEnvironmentRequest } from "./request-schemas.ts";

/** Returns the record, or `undefined` if it does not exist or the caller may not access it. */
export async function findAccessibleRecord(
  { store, caller }: RouteContext,
  id: string,
): Promise<OpenAISessionRecord | undefined> {
  const record = await findOpenAISession(store, id);
  return record && canAccess(caller, record.session) ? record : undefined;
}

/** Returns the caller's environment `id`, which defaults to the path parameter, or throws a 404 error. */
export const requireHostedEnvironment = async (context: RouteContext, id = context.id) =>
  requireFound(await findAccessibleRecord(context, id), "environment", id);

/** Returns an empty config if there is no such template. `resolveSessionRequest` rejects an unknown ID later. */
async function getTemplateConfig(
  { store, caller }: RouteContext,
  { environment_template_id: templateId }: HostedEnvironmentRequest,
): Promise<Config> {
  return (templateId && (await findEnvironment(store, caller.tenant, templateId))?.config) || {};
}

/** Builds the description of the environment that is stored for later responses. */
async function buildEnvironmentInfo(
  { store, caller }: RouteContext,
  request: HostedEnvironmentRequest,
  templateConfig: Config,
): Promise<OpenAIEnvironmentInfo> {
  const overrides = buildNativeConfig(request, templateConfig);
  const mergedConfig = mergeConfig(templateConfig, { packages: overrides.packages, resources: overrides.resources });
  const { packages, files } = serializeOpenAiConfig(mergedConfig);
  const fileIds = files.flatMap((file) => (file.type === "file_id" ? file.file_id : []));
  const uploadedFiles = await findFiles(store, caller.tenant, fileIds);
  const sizeByFileId = new Map(uploadedFiles.map(({ id, size_bytes }) => [id, size_bytes]));
  const hasTemplateLimits = templateConfig.limits?.cpus || templateConfig.limits?.memory;
  return {
    packages,
    files: files.map((file) =>
      file.type === "inline" ? file : { ...file, size_bytes: sizeByFileId.get(file.file_id) ?? 0 },
    ),
    container_size: request.container_size ?? (hasTemplateLimits ? null : "medium"),
  };
}

/** Creates an environment. If `agentInfo` is not null, the environment has an OpenAI session from the start. */
export async function createHostedEnvironment(
  context: RouteContext,
  environment: HostedEnvironmentRequest,
  sessionFields: Pick<CreateSessionRequest, "agent" | "metadata" | "ttl_seconds" | "idle_timeout_seconds">,
  agentInfo: OpenAIAgentInfo | null,
): Promise<OpenAISessionRecord> {
  const templateConfig = await getTemplateConfig(context, environment);
  const environmentInfo = await buildEnvironmentInfo(context, environment, templateConfig);
  const limits = environment.container_size ? CONTAINER_SIZES[environment.container_size] : undefined;
  const { config, resources } = buildSessionFields(environment, templateConfig);
  const request = {
    ...sessionFields,
    environment_id: environment.environment_template_id,
    config: patchFields({}, { ...config, limits }),
    resources,
  };
  // OpenAI's templates have no size, so a template without limits must not cap `container_size` at the defaults.
  const fillMissingLimits = (baseConfig: Config): Config => ({
    ...baseConfig,
    limits: {
      ...baseConfig.limits,
      cpus: baseConfig.limits?.cpus ?? limits?.cpus,
      memory: baseConfig.limits?.memory ?? limits?.memory,
    },
  });
  const resolveRequest = async () => ({
    request,
    resolved: await resolveSessionRequest(context, request, fillMissingLimits).catch(
      createErrorTranslator("environment."),
    ),
  });
  // The prefix is part of stored idempotency data, so its values must not change.
  const idempotencyPrefix = agentInfo ? "openai-session:" : "openai-environment:";
  const session = await createSessionIdempotently(context, resolveRequest, idempotencyPrefix);
  // If the process crashes here, a retry with the same Idempotency-Key writes the missing record.
  return recordOpenAISession(context.store, session.id, environmentInfo, agentInfo)
    .then(() => requireHostedEnvironment(context, session.id))
    .catch(createReadBackErrorHandler(context, session));
}
