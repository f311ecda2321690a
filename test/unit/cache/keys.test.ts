import { planBuild, planPooledSandbox } from "../../../core/plan/derived-plans.ts";
import { planSession } from "../../../core/plan/session-plan.ts";
import { configSchema } from "../../../core/schemas/config.ts";
import { createSessionSchema } from "../../../core/schemas/requests.ts";
import { computeKeyedHash } from "../../../platform/crypto.ts";
import { fc } from "../../support/fast-check.ts";

const STAGE_STEP_COUNT = 9;

/** For each input of the stage, the index of the first step that depends on it. */
const FIRST_DEPENDENT_STEP = {
  tenant: 0,
  env: 0,
  memory: 0,
  setupHost: 0,
  certificate: 0,
  earlyEnvLine: 1,
  runLine: 1,
  lateEnvLine: 2,
  apt: 2,
  pip: 3,
  user: 4,
  cwd: 4,
  uploadContent: 4,
  uploadPath: 4,
  inlineContent: 5,
  inlineMode: 5,
  url: 6,
  branch: 6,
  token: 6,
  command: 7,
  stepUser: 7,
  stepCwd: 7,
  stepEnv: 7,
  stepCredential: 7,
  lastCommand: 8,
};

/** Inputs on which no step of the stage depends. */
const UNRELATED_INPUTS = [
  "uploadId",
  "stepName",
  "laterCommand",
  "agentHost",
  "deniedCommand",
  "sessionCredential",
] as const;

/** A number for each input. `buildConfig` derives the input's value from it. */
type InputValues = Record<keyof typeof FIRST_DEPENDENT_STEP | (typeof UNRELATED_INPUTS)[number], number>;

const STAGE_INPUTS = Object.keys(FIRST_DEPENDENT_STEP) as (keyof typeof FIRST_DEPENDENT_STEP)[];
const inputValuesArbitrary = fc.record(
  Object.fromEntries([...STAGE_INPUTS, ...UNRELATED_INPUTS].map((name) => [name, fc.nat(3)])),
) as fc.Arbitrary<InputValues>;

/** Marks the values that belong to one session. */
const SESSION_ONLY = "session-only-value";
const buildLimitedNetworking = (host: number) => ({ type: "limited", allowed_hosts: [`host${host}.test`] });

const buildConfig = (values: InputValues) =>
  configSchema.parse({
    env: { SHARED: `value ${values.env}` },
    credential_env: [{ credential_id: `${SESSION_ONLY}-${values.sessionCredential}` }],
    limits: { memory: `${values.memory + 1}GiB` },
    setup_networking: buildLimitedNetworking(values.setupHost),
    networking: buildLimitedNetworking(values.agentHost),
    command_policy: { deny: [`tool${values.deniedCommand}`] },
    ca_certificates: [`-----BEGIN CERTIFICATE-----\nAAA${values.certificate}\n-----END CERTIFICATE-----`],
    dockerfile_commands: [`ENV A=${values.earlyEnvLine}`, `RUN make ${values.runLine}`, `ENV B=${values.lateEnvLine}`],
    packages: { apt: [`deb${values.apt}`], pip: [`wheel${values.pip}`] },
    user: `${values.user}`,
    cwd: `/work${values.cwd}`,
    resources: [
      { type: "file", file_id: `${values.uploadContent}-${values.uploadId}`, mount_path: `/up${values.uploadPath}` },
      { type: "file", data: btoa(`${values.inlineContent}`), mount_path: "/inline", mode: `064${values.inlineMode}` },
      {
        type: "git",
        url: `https://git.test/${values.url}`,
        mount_path: "/repository",
        checkout: { type: "branch", name: `branch${values.branch}` },
        authorization_token: `token${values.token}`,
      },
    ],
    setup_commands: [
      {
        cache: true,
        name: `step ${values.stepName}`,
        command: `make ${values.command}`,
        user: `${values.stepUser}`,
        cwd: `/step${values.stepCwd}`,
        env: { STEP: `${values.stepEnv}` },
        credential_env: [{ credential_id: `credential${values.stepCredential}` }],
      },
      { cache: true, command: `make ${values.lastCommand}` },
      `echo ${SESSION_ONLY} ${values.laterCommand}`,
    ],
    pool: { size: 1 },
  });

function buildPlan(values: InputValues, overrides: object = {}) {
  const request = createSessionSchema.parse({ environment_id: "env_1", ...overrides });
  const { spec, plan } = planSession(request, buildConfig(values), "image", {
    tenant: `tenant${values.tenant}`,
    getCredential: (id) => ({ name: "TOKEN", value: `value of ${id}`, hosts: null }),
    getArtifactFileId: (id) => id,
    getFileInfo: (id) => ({ size: 1, digest: id.split("-")[0] ?? "" }),
    computeHash: (value) => computeKeyedHash("test-key", value),
    maxLimits: null,
  });
  return { spec: { ...spec, crlfScripts: [] }, plan };
}

const listStageKeys = ({ plan }: ReturnType<typeof buildPlan>) => plan.flatMap(({ stageKey }) => stageKey ?? []);
const changeInput = (values: InputValues, name: keyof InputValues) => ({ ...values, [name]: values[name] + 1 });

/** Fields of a session request that apply on top of its environment. */
const overridesArbitrary = fc.record(
  {
    config: fc.record(
      {
        env: fc.dictionary(fc.constantFrom("SHARED", "OTHER"), fc.constant(SESSION_ONLY)),
        credential_env: fc.constant([{ credential_id: SESSION_ONLY }]),
        networking: fc.constant({ type: "none" }),
        command_policy: fc.constant({ deny: [SESSION_ONLY] }),
        cache_ttl_seconds: fc.integer({ min: 1, max: 1000 }),
      },
      { requiredKeys: [] },
    ),
    resources: fc.subarray<object>([
      { type: "file", data: btoa("content"), mount_path: `/repository/${SESSION_ONLY}` },
      { type: "git", url: "https://git.test/session", authorization_token: SESSION_ONLY },
    ]),
    post_create_command: fc.constant({ command: `echo ${SESSION_ONLY}`, env: { STEP: SESSION_ONLY } }),
  },
  { requiredKeys: [] },
);

test.each(STAGE_INPUTS)("changing %s changes the stage keys from the first step that depends on it", async (name) => {
  const property = fc.property(inputValuesArbitrary, (values) => {
    const [before, after] = [buildPlan(values), buildPlan(changeInput(values, name))];
    const isKeyUnchanged = listStageKeys(before).map((key) => listStageKeys(after).includes(key));
    expect(isKeyUnchanged).toEqual(
      Array.from({ length: STAGE_STEP_COUNT }, (_, index) => index < FIRST_DEPENDENT_STEP[name]),
    );
  });
  await fc.assert(property, { numRuns: 4 });
});

test.each(STAGE_INPUTS)("changing %s changes the pool key", async (name) => {
  const property = fc.property(inputValuesArbitrary, (values) => {
    expect(buildPlan(changeInput(values, name)).spec.poolKey).not.toBe(buildPlan(values).spec.poolKey);
  });
  await fc.assert(property, { numRuns: 4 });
});

test("no key depends on a session's overrides or on an input outside the stage", async () => {
  const property = fc.property(
    inputValuesArbitrary,
    fc.constantFrom(...UNRELATED_INPUTS),
    overridesArbitrary,
    (values, name, overrides) => {
      const [before, after] = [buildPlan(values), buildPlan(changeInput(values, name), overrides)];
      expect(listStageKeys(after)).toEqual(listStageKeys(before));
      expect(after.spec.poolKey).toEqual(expect.any(String));
      expect(after.spec.poolKey).toBe(before.spec.poolKey);
    },
  );
  await fc.assert(property, { numRuns: 100 });
});

test("the plans of a build and a pooled sandbox contain no session-only value", async () => {
  const property = fc.property(inputValuesArbitrary, overridesArbitrary, (values, overrides) => {
    const plan = buildPlan(values, overrides);
    expect(JSON.stringify(plan)).toContain(SESSION_ONLY);
    expect(JSON.stringify([planBuild(plan, 0), planPooledSandbox(plan)])).not.toContain(SESSION_ONLY);
  });
  await fc.assert(property, { numRuns: 100 });
});
