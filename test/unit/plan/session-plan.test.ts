import { planSession } from "../../../core/plan/session-plan.ts";
import { fc } from "../../support/fast-check.ts";
import { configArbitrary, SECRET } from "../config-arbitrary.ts";

const plannedConfigArbitrary = configArbitrary.map((config) => ({
  config,
  plan: planSession({ config, post_create_command: { command: SECRET } }, null, "image").plan,
}));

test("plans an environment's config like the same config inline, except for networkingCeiling", async () => {
  await fc.assert(
    fc.property(configArbitrary, (config) => {
      const inlineResult = planSession({ config }, null, "image");
      const expectedSpec = { ...inlineResult.spec, networkingCeiling: inlineResult.spec.networking };
      expect(planSession({}, config, "image")).toEqual({ ...inlineResult, spec: expectedSpec });
    }),
  );
});

test("orders the steps as image, stage, container, session steps, network", async () => {
  const expectedOrder =
    /^image (dockerfile-\d )*(packages-apt )?(packages-go )?(packages-pip )?(resource-\d )*container (resource-\d(-update)? )*(setup-\d )*post-create network$/;
  await fc.assert(
    fc.property(plannedConfigArbitrary, ({ plan }) => {
      expect(plan.map(({ id }) => id).join(" ")).toMatch(expectedOrder);
    }),
  );
});

test("gives every step a unique ID", async () => {
  await fc.assert(
    fc.property(plannedConfigArbitrary, ({ plan }) => {
      expect(new Set(plan.map(({ id }) => id)).size).toBe(plan.length);
    }),
  );
});

test("plans setup_commands in declaration order, followed by post_create_command", async () => {
  await fc.assert(
    fc.property(plannedConfigArbitrary, ({ config, plan }) => {
      const scripts = plan.flatMap(({ input }) => ("script" in input ? input.script : []));
      expect(scripts).toEqual([...(config.setup_commands ?? []).map(({ command }) => command), SECRET]);
    }),
  );
});

test("puts confidential values only in a step's input", async () => {
  await fc.assert(
    fc.property(plannedConfigArbitrary, ({ plan }) => {
      expect(JSON.stringify(plan.map(({ input: _, ...summary }) => summary))).not.toContain(SECRET);
    }),
  );
});
