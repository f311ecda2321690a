import { HostAllowList, normalizeHost, parseHostRule } from "../../../core/network/host-rules.ts";
import { findNetworkPolicyViolation } from "../../../core/network/policy.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";

interface Rule {
  isWildcard: boolean;
  labels: string[];
  port: number | null;
}

const labelsArbitrary = fc.array(fc.constantFrom("a", "b", "ab"), { minLength: 1, maxLength: 3 });
const portArbitrary = fc.constantFrom(80, 443, 22);
const ruleArbitrary = fc.record<Rule>({
  isWildcard: fc.boolean(),
  labels: labelsArbitrary,
  port: fc.option(portArbitrary),
});

const formatRule = ({ isWildcard, labels, port }: Rule) =>
  `${isWildcard ? "*." : ""}${labels.join(".")}${port ? `:${port}` : ""}`;

const listRulePorts = ({ port }: Rule) => (port ? [port] : [80, 443]);

const buildLimitedPolicy = (rules: Rule[]) => ({
  type: "limited" as const,
  allowed_hosts: rules.map(formatRule),
  allow_package_managers: false,
});

test("a rule allows a connection if and only if both its host and its port match", async () => {
  await fc.assert(
    fc.property(ruleArbitrary, labelsArbitrary, portArbitrary, (rule, hostLabels, port) => {
      const extraLabelCount = hostLabels.length - rule.labels.length;
      const isHostMatch =
        (rule.isWildcard ? extraLabelCount > 0 : extraLabelCount === 0) &&
        hostLabels.slice(extraLabelCount).join() === rule.labels.join();
      const expected = isHostMatch && listRulePorts(rule).includes(port);
      expect(new HostAllowList([formatRule(rule)]).allows(hostLabels.join("."), port)).toBe(expected);
    }),
    { numRuns: 3000 },
  );
});

test("a policy that has no violation allows only connections that the maximum policy allows", async () => {
  const maxRulesArbitrary = fc.array(ruleArbitrary, { minLength: 4 });
  const rulesArbitrary = fc.array(ruleArbitrary, { minLength: 1, maxLength: 2 });
  let acceptedPolicyCount = 0;
  await fc.assert(
    fc.property(maxRulesArbitrary, rulesArbitrary, labelsArbitrary, (maxRules, rules, subdomainLabels) => {
      if (findNetworkPolicyViolation(buildLimitedPolicy(maxRules), buildLimitedPolicy(rules))) return;
      acceptedPolicyCount++;
      const maxAllowList = new HostAllowList(maxRules.map(formatRule));
      for (const rule of rules) {
        const host = [...(rule.isWildcard ? subdomainLabels : []), ...rule.labels].join(".");
        for (const port of listRulePorts(rule)) expect(maxAllowList.allows(host, port)).toBe(true);
      }
    }),
    { numRuns: 3000 },
  );
  expect(acceptedPolicyCount).toBeGreaterThan(30);
});

test("a parsed rule has a normalized host and ports from 1 to 65535", async () => {
  // The Kelvin sign is not ASCII, but toLowerCase() converts it to "k".
  const tokens = ["a", "A", ".", "*", "*.", ":", "0", "1", "256", "65536", "/", "@", " ", "\n", "\u212a", "1.1.1."];
  let parsedRuleCount = 0;
  await fc.assert(
    fc.property(buildTextArbitrary(tokens, { maxLength: 6 }), (text) => {
      const rule = parseHostRule(text);
      if (!rule) return;
      parsedRuleCount++;
      expect(rule.name).toMatch(/^(\*\.)?[a\d]+(\.[a\d]+)*$/);
      expect(rule.ports.filter((port) => port < 1 || port > 65_535)).toEqual([]);
    }),
    { numRuns: 5000 },
  );
  expect(parsedRuleCount).toBeGreaterThan(50);
});

describe("normalizeHost", () => {
  const buildHost = (length: number) => "x".padStart(length, `${"x".repeat(49)}.`);

  test("accepts 253 characters", () => {
    expect(normalizeHost(buildHost(253))).toBe(buildHost(253));
  });

  test("accepts 253 characters and a trailing dot", () => {
    expect(normalizeHost(`${buildHost(253)}.`)).toBe(buildHost(253));
  });

  test("rejects 254 characters", () => {
    expect(normalizeHost(buildHost(254))).toBeUndefined();
  });
});
