import type { z } from "zod";
import { getOwnership } from "../../core/auth/access-control.ts";
import { createCredentialResolver, getInjectableCredential, listCredentialIds } from "../../core/config/credentials.ts";
import { prepareArtifactSchema } from "../../core/schemas/artifacts.ts";
import { networkingSchema } from "../../core/schemas/config.ts";
import {
  type Approval,
  artifactDeletedResponseSchema,
  artifactResponseSchema,
  preparationResponseSchema,
} from "../../core/schemas/responses/artifacts.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import { hostListFormat } from "../../core/stored/network.ts";
import { validateInput } from "../../core/validation/validate.ts";
import { requestApproval } from "../../store/auth/approvals.ts";
import {
  type ArtifactRow,
  createArtifact,
  deleteArtifact,
  findArtifact,
  listArtifacts,
} from "../../store/resources/artifacts.ts";
import { createFile } from "../../store/resources/files.ts";
import { decryptCredentials } from "../../store/resources/vaults.ts";
import { assertCanModify, requireFound } from "../http/assertions.ts";
import { booleanParam, paginationParams } from "../http/query-params.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { withUpload } from "../http/uploads.ts";
import { serializeApproval, serializeArtifact } from "../serializers/artifacts.ts";
import { serializePage } from "../serializers/common.ts";
import { issueApprovalTicket } from "../services/approvals.ts";
import { type ArtifactArchiveOptions, readArtifactArchive } from "../services/artifact-archive.ts";

const requireArtifact = async ({ store, caller, id }: RouteContext) =>
  requireFound(await findArtifact(store, caller.tenant, id), "artifact", id);

function uploadArtifact(
  { store, caller, request }: RouteContext,
  options: ArtifactArchiveOptions,
): Promise<ArtifactRow> {
  return withUpload(request, {}, async (part, finishUpload) => {
    const { tar, manifest } = readArtifactArchive(part.file, options);
    const fileInfo = { ...getOwnership(caller), filename: "bundle.tar", mime_type: "application/x-tar" };
    const archiveFile = await createFile(store, fileInfo, tar, finishUpload);
    return createArtifact(store, getOwnership(caller), await manifest, archiveFile);
  });
}

/** Checks that the caller may inject each requested credential, and returns them with their variable names, sorted. */
async function resolveRequestedCredentials(
  { store, caller }: RouteContext,
  body: z.output<typeof prepareArtifactSchema>,
): Promise<Approval["credential_env"]> {
  const references = [
    ...(body.credential_env ?? []).map((entry, index) => ({
      ...entry,
      field: `credential_env[${index}].credential_id`,
    })),
    ...(body.credential_ids ?? []).map((credential_id, index) => ({
      credential_id,
      env_var: null,
      field: `credential_ids[${index}]`,
    })),
  ];
  const getCredential = createCredentialResolver(
    await decryptCredentials(store, caller, listCredentialIds(references)),
  );
  const entries = references.map(({ credential_id, env_var, field }) => {
    const { name } = getInjectableCredential(getCredential, credential_id, field);
    return { credential_id, env_var: env_var ?? name };
  });
  return entries.sort((a, b) => (a.env_var < b.env_var ? -1 : 1));
}

export const artifactRoutes = [
  defineRoute({
    method: "POST",
    path: "artifacts",
    summary: "Upload a tar or tar.gz archive to mount or to run",
    query: { exact_modes: booleanParam.optional(), unique: booleanParam.optional() },
    documentedBody: { upload: {} },
    response: artifactResponseSchema,
    handler: async (context) => serializeArtifact(await uploadArtifact(context, context.query)),
  }),
  defineRoute({
    method: "GET",
    path: "artifacts",
    summary: "List the tenant's artifacts",
    query: paginationParams,
    response: createPageSchema(artifactResponseSchema),
    handler: async ({ store, caller, query }) =>
      serializePage(await listArtifacts(store, caller.tenant, query), serializeArtifact),
  }),
  defineRoute({
    method: "GET",
    path: "artifacts/:id",
    summary: "Get an artifact",
    response: artifactResponseSchema,
    handler: async (context) => serializeArtifact(await requireArtifact(context)),
  }),
  defineRoute({
    method: "DELETE",
    path: "artifacts/:id",
    summary: "Delete an artifact",
    response: artifactDeletedResponseSchema,
    async handler(context) {
      const artifact = await requireArtifact(context);
      assertCanModify(context.caller, artifact);
      await deleteArtifact(context.store, artifact);
      return { id: artifact.id, type: "artifact_deleted" };
    },
  }),
  defineRoute({
    method: "POST",
    path: "artifacts/:id/prepare",
    summary: "Request approval of an artifact's hosts and credentials, and get a ticket once it is granted",
    body: prepareArtifactSchema,
    response: preparationResponseSchema,
    async handler(context) {
      const { store, caller, body } = context;
      const artifact = await requireArtifact(context);
      const hosts = [...new Set([...hostListFormat.parse(artifact.hosts), ...(body.hosts ?? [])])].sort();
      validateInput(networkingSchema, { type: "limited", allowed_hosts: hosts });
      const scope = {
        digest: artifact.digest,
        hosts,
        credential_env: await resolveRequestedCredentials(context, body),
      };
      const requiresApproval = hosts.length > 0 || scope.credential_env.length > 0;
      const approval = requiresApproval ? await requestApproval(store, caller, scope) : undefined;
      return {
        type: "preparation",
        artifact_id: artifact.id,
        ...scope,
        status: approval?.status ?? "approved",
        approval: approval ? serializeApproval(approval) : null,
        ...issueApprovalTicket(store, approval, body.ticket_ttl_seconds),
      };
    },
  }),
];
