/** Request schemas for preparing and approving an artifact run. */
import { z } from "zod";
import { DEFAULT, MAX } from "../limits.ts";
import { hostRuleSchema } from "./config.ts";
import { createLineSchema, createListSchema, createSecondsSchema, credentialEnvSchema } from "./fields.ts";

const approvalTicketFields = {
  ticket_ttl_seconds: createSecondsSchema(MAX.timeoutSeconds).default(DEFAULT.tokenTtlSeconds),
};

export const prepareArtifactSchema = z.strictObject({
  credential_env: credentialEnvSchema.nullish(),
  /** Shorthand for `credential_env` entries without `env_var`. */
  credential_ids: createListSchema(createLineSchema(128)).nullish(),
  /** Hosts to allow in addition to those that appear in the artifact's source files. */
  hosts: createListSchema(hostRuleSchema).nullish(),
  ...approvalTicketFields,
});

export const approveArtifactSchema = z.strictObject(approvalTicketFields);
