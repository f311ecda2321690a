/** The current schemas, on every JSON and encrypted value that the release stored. */
import { agentDefinitionFormat } from "../../../core/stored/agents.ts";
import { approvalScopeFormat, auditDetailsFormat, callerFormat, hashKeyFormat } from "../../../core/stored/auth.ts";
import { metadataFormat } from "../../../core/stored/common.ts";
import { environmentConfigFormat } from "../../../core/stored/environment.ts";
import { sessionEventFormat } from "../../../core/stored/events.ts";
import { artifactFilesFormat, blobKeyFormat } from "../../../core/stored/files.ts";
import { hostCapabilitiesFormat, workerTokenFormat } from "../../../core/stored/hosts.ts";
import { hostListFormat, networkingFormat } from "../../../core/stored/network.ts";
import { openAiAgentInfoFormat, openAiEnvironmentInfoFormat } from "../../../core/stored/openai.ts";
import { planFormat, STEP_INPUT_FORMATS } from "../../../core/stored/plan.ts";
import { exitStatusFormat, imageInfoFormat, processDetailsFormat, runIdFormat } from "../../../core/stored/sandbox.ts";
import {
  agentReferenceFormat,
  cacheReportFormat,
  sessionErrorFormat,
  sessionResourcesFormat,
} from "../../../core/stored/session.ts";
import { resolvedSpecFormat, stageInputsFormat } from "../../../core/stored/spec.ts";
import { credentialNetworkingFormat, credentialValueFormat } from "../../../core/stored/vaults.ts";
import { webhookEventTypesFormat, webhookPayloadFormat, webhookTargetFormat } from "../../../core/stored/webhooks.ts";
import { filterByColumn, listStepInputs, recordedValues } from "../../fixtures/format-1/recording.ts";

const FORMATS_BY_COLUMN = {
  "agent_versions.definition": agentDefinitionFormat,
  "approvals.scope": approvalScopeFormat,
  "artifacts.files": artifactFilesFormat,
  "artifacts.hosts": hostListFormat,
  "audit.details": auditDetailsFormat,
  "cache_entries.inputs": stageInputsFormat,
  "cache_entries.registries": hostListFormat,
  "credentials.metadata": metadataFormat,
  "credentials.networking": credentialNetworkingFormat,
  "credentials.secret_value": credentialValueFormat,
  "deliveries.payload": webhookPayloadFormat,
  "environments.config": environmentConfigFormat,
  "environments.metadata": metadataFormat,
  "events.body": sessionEventFormat,
  "files.blob_key": blobKeyFormat,
  "hosts.offers": hostCapabilitiesFormat,
  "installation.hash_key": hashKeyFormat,
  "openai_sessions.agent": openAiAgentInfoFormat,
  "openai_sessions.environment": openAiEnvironmentInfoFormat,
  "pools.frozen": planFormat,
  "processes.details": processDetailsFormat,
  "processes.exit": exitStatusFormat,
  "processes.ticket": runIdFormat,
  "sandboxes.image": imageInfoFormat,
  "sandboxes.network": networkingFormat,
  "sandboxes.registries": hostListFormat,
  "sessions.agent": agentReferenceFormat,
  "sessions.cache": cacheReportFormat,
  "sessions.error": sessionErrorFormat,
  "sessions.metadata": metadataFormat,
  "sessions.networking": networkingFormat,
  "specs.resources": sessionResourcesFormat,
  "specs.spec": resolvedSpecFormat,
  "steps.ticket": runIdFormat,
  "tokens.caller": callerFormat,
  "vaults.metadata": metadataFormat,
  "webhooks.events": webhookEventTypesFormat,
  "webhooks.target": webhookTargetFormat,
  "workers.token": workerTokenFormat,
};

/** `decode` may return its argument, so it gets a copy. */
function expectToDecodeUnchanged(format, storedValues) {
  const values = storedValues.map(({ value }) => value);
  expect(structuredClone(values).map((value) => format.decode(value))).toEqual(values);
}

test("the recorded columns are exactly those that are checked here", () => {
  const recordedColumns = new Set(recordedValues.map(({ table, column }) => `${table}.${column}`));
  expect(recordedColumns).toEqual(new Set([...Object.keys(FORMATS_BY_COLUMN), "step_inputs.input"]));
});

test.each(Object.entries(FORMATS_BY_COLUMN))("decodes every value of %s", (column, format) => {
  expectToDecodeUnchanged(format, filterByColumn(recordedValues, column));
});

test.each([...Map.groupBy(listStepInputs(), ({ operation }) => operation)])(
  "decodes every input of a %s step",
  (operation, inputs) => {
    expectToDecodeUnchanged(STEP_INPUT_FORMATS[operation], inputs);
  },
);
