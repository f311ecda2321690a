import { readdirSync } from "node:fs";
import { extractAuditDetails } from "../../../core/auth/audit.ts";
import { MAX } from "../../../core/limits.ts";
import { planBuild, planPooledSandbox } from "../../../core/plan/derived-plans.ts";
import { planSession } from "../../../core/plan/session-plan.ts";
import { configSchema } from "../../../core/schemas/config.ts";
import { auditDetailsFormat } from "../../../core/stored/auth.ts";
import { environmentConfigFormat } from "../../../core/stored/environment.ts";
import { StoredFormat, StoredValueError } from "../../../core/stored/format.ts";
import { planFormat, STEP_INPUT_FORMATS } from "../../../core/stored/plan.ts";
import { fc } from "../../support/fast-check.ts";
import { buildSchemaArbitrary, fixedKeyObjects } from "./schema-arbitrary.ts";

const allFormats = readdirSync("core/stored")
  .flatMap((fileName) => Object.values(require(`../../../core/stored/${fileName}`)))
  .filter((value) => value instanceof StoredFormat)
  .concat(Object.values(STEP_INPUT_FORMATS));

const hasFixedKeys = (schema) => JSON.stringify(schema.def, (_, value) => value?.def ?? value).includes('"shape":{"');

/** Returns an `[object, key]` pair for each property in `value` whose key a schema fixes. */
function listFixedProperties(value) {
  if (typeof value !== "object" || value === null) return [];
  const ownProperties = fixedKeyObjects.has(value) ? Object.keys(value).map((key) => [value, key]) : [];
  return [...ownProperties, ...Object.values(value).flatMap(listFixedProperties)];
}

test("each format has a distinct kind", () => {
  const kinds = allFormats.map(({ kind }) => kind);
  expect(kinds).toContain("resolved spec");
  expect(kinds).toEqual([...new Set(kinds)]);
});

test.each(allFormats)("$kind round-trips with its key order and its special keys", async (format) => {
  await fc.assert(
    fc.property(buildSchemaArbitrary(format.schema), (value) => {
      const text = format.stringify(value);
      expect(text).toBe(JSON.stringify(value));
      expect(JSON.stringify(format.parse(text))).toBe(text);
    }),
    { numRuns: 20 },
  );
});

test.each(allFormats.filter(({ schema }) => hasFixedKeys(schema)))(
  "$kind rejects a renamed property at any depth",
  async (format) => {
    await fc.assert(
      fc.property(buildSchemaArbitrary(format.schema), fc.nat(), (value, index) => {
        const properties = listFixedProperties(value);
        fc.pre(properties.length > 0);
        const [target, key] = properties[index % properties.length];
        const renameKey = ({ [key]: renamed, ...rest }) => ({ ...rest, renamed });
        const text = JSON.stringify(value, (_, nested) => (nested === target ? renameKey(nested) : nested));
        expect(() => format.parse(text)).toThrow(StoredValueError);
      }),
      { numRuns: 20 },
    );
  },
);

describe("values that Berth produces", () => {
  const step = { command: "true", env: { A: "1" }, cwd: "/tmp", user: "1000", name: "step" };
  const configFields = {
    image: "debian:13",
    dockerfile_commands: ['ENV A=1\nUSER root\nRUN true\nRUN ["true"]'],
    ca_certificates: ["-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"],
    user: "1000",
    cwd: "/app",
    packages: { type: "packages", apt: ["jq"], pip: null },
    env: { constructor: "1" },
    credential_env: [{ credential_id: "vcrd_1" }],
    image_credential_id: "vcrd_1",
    resources: [
      { type: "git", url: "https://example.com/a.git", checkout: { type: "branch", name: "main" } },
      { type: "file", file_id: "file_1", mode: "0755" },
      { type: "artifact", artifact_id: "art_1", mount_path: "/artifact" },
      { type: "directory", host_path: "/srv", mount_path: "/srv", access: "rw" },
      ...Array.from({ length: 9 }, (_, index) => ({ type: "file", data: "YQ==", mount_path: `/data/${index}` })),
    ],
    setup_commands: [
      { ...step, cache: true, retries: 1, timeout_seconds: 5 },
      { ...step, background: true, restart: true, ready_check: { command: "true" } },
    ],
    networking: { type: "limited", allowed_hosts: ["example.com"], allow_mcp_servers: false },
    setup_networking: { type: "none" },
    limits: { cpus: 0.5, memory: "1GiB", disk: "2GiB" },
    command_policy: { deny: ["sudo"] },
    cache_ttl_seconds: 60,
  };

  function buildPlans(config) {
    const { spec, plan } = planSession({ environment_id: "env_1" }, config, "debian:13");
    const sessionPlan = { spec: { ...spec, crlfScripts: [] }, plan };
    return [sessionPlan, planBuild(sessionPlan, 1), planPooledSandbox(sessionPlan)];
  }

  test("the sample config produces every operation", () => {
    const entries = buildPlans(configSchema.parse(configFields)).flatMap(({ plan }) => plan);
    expect(new Set(entries.map(({ operation }) => operation))).toEqual(new Set(Object.keys(STEP_INPUT_FORMATS)));
  });

  test("a config and its plans round-trip, whichever fields are set, null or absent", async () => {
    const fields = Object.entries(configFields).map(([name, value]) => [name, fc.constantFrom(value, null)]);
    await fc.assert(
      fc.property(fc.record(Object.fromEntries(fields), { requiredKeys: [] }), (request) => {
        const config = configSchema.parse(request);
        expect(environmentConfigFormat.parse(environmentConfigFormat.stringify(config))).toEqual(config);
        for (const plan of buildPlans(config)) expect(planFormat.parse(planFormat.stringify(plan))).toEqual(plan);
      }),
      { numRuns: 40 },
    );
  });

  test("reads a config that exceeds the request limits", () => {
    const config = { setup_commands: Array(MAX.listEntries + 5).fill({ command: "" }), limits: { memory: 1 } };
    expect(configSchema.safeParse(config).success).toBe(false);
    expect(environmentConfigFormat.parse(JSON.stringify(config))).toEqual(config);
  });

  test("stores a request's out-of-range number as null in audit details", () => {
    const details = extractAuditDetails(JSON.parse('{"port": 1e999, "args": [-1e999]}'));
    expect(auditDetailsFormat.parse(auditDetailsFormat.stringify(details))).toEqual({ port: null, args: [null] });
  });
});
