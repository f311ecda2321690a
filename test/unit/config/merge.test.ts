import { resolveNetworking } from "../../../core/config/defaults.ts";
import { mergeConfig } from "../../../core/config/merge.ts";
import { resolveResourceLimits } from "../../../core/config/resource-limits.ts";
import { planSession } from "../../../core/plan/session-plan.ts";
import type { Config } from "../../../core/schemas/config.ts";
import { fc } from "../../support/fast-check.ts";
import { configArbitrary } from "../config-arbitrary.ts";

const isUnrestricted = (policy: Config["networking"]) => resolveNetworking(policy).type === "unrestricted";

/** Returns the paths of the fields in which `config` allows more than `environment`. */
function listWidenedFields(config: Config, environment: Config): string[] {
  const policyFields = (["networking", "setup_networking"] as const).filter(
    (field) => config[field] && isUnrestricted(config[field]) && !isUnrestricted(environment[field]),
  );
  const limitFields = (["cpus", "memory", "pids"] as const).filter(
    (field) => (config.limits?.[field] ?? 0) > resolveResourceLimits(environment)[field],
  );
  return [...policyFields.map((field) => `config.${field}`), ...limitFields.map((field) => `config.limits.${field}`)];
}

let wideningPairs: { environment: Config; inline: Config }[];
let narrowingPairs: typeof wideningPairs;

beforeAll(async () => {
  const pairs = await fc.sample(fc.record({ environment: configArbitrary, inline: configArbitrary }), {
    numRuns: 1000,
  });
  wideningPairs = pairs.filter(({ environment, inline }) => listWidenedFields(inline, environment).length > 0);
  narrowingPairs = pairs.filter((pair) => !wideningPairs.includes(pair));
  expect(Math.min(wideningPairs.length, narrowingPairs.length)).toBeGreaterThan(100);
});

test("rejects an inline config that widens a network policy or a limit of its environment", () => {
  for (const { environment, inline } of wideningPairs) {
    const [field] = listWidenedFields(inline, environment);
    expect(() => mergeConfig(environment, inline)).toThrow(
      expect.objectContaining({ code: "invalid_request", field, message: expect.stringContaining("may only narrow") }),
    );
  }
});

test("never resolves a spec that allows more than the environment", () => {
  for (const { environment, inline } of narrowingPairs) {
    const { networking, setupNetworking, limits } = planSession({ config: inline }, environment, "image").spec;
    expect(listWidenedFields({ networking, setup_networking: setupNetworking, limits }, environment)).toEqual([]);
  }
});

test("overrides the environment's variables with the inline ones", () => {
  for (const { environment, inline } of narrowingPairs) {
    expect(mergeConfig(environment, inline).env).toEqual({ ...environment.env, ...inline.env });
  }
});

test("excludes inline variables from the cached stage", () => {
  for (const { environment, inline } of narrowingPairs) {
    expect(planSession({ config: inline }, environment, "image").spec.stageEnv).toEqual(environment.env);
  }
});

describe("the environment's image_credential_id", () => {
  const environment = { image: "registry.test/app", image_credential_id: "credential" };

  test("is inherited by an inline image in the same registry", () => {
    expect(mergeConfig(environment, { image: "registry.test/app:2" }).image_credential_id).toBe("credential");
  });

  test.each(["other.test/app", "debian"])("is not inherited by the image %s, which is in another registry", (image) => {
    expect(mergeConfig(environment, { image }).image_credential_id).toBeNull();
  });
});
