import { parseHostRule } from "../../../core/network/host-rules.ts";
import { extractRegistryHosts } from "../../../core/network/package-registries.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";
import { measureCpuMs } from "../cpu-time.ts";

const SECTION_HEADERS = ["\0system\n", "\0pip\n", "\0npm\n", "\0gem\n", "\0cargo\n", "\0go\n"];
const CONFIG_TOKENS = [
  "deb ",
  "index-url = ",
  "registry=",
  "- ",
  "GOPROXY=",
  "http://",
  "https://",
  "\n",
  "\r\n",
  "#",
  " ",
];

test("returns only valid host rules without wildcards or credentials", async () => {
  const urlTokens = ["\0npm\nregistry=http://", "me:made-up@a.test", "*.b.test", "a.test/", ":8080"];
  let extractedHostCount = 0;
  await fc.assert(
    fc.property(buildTextArbitrary([...SECTION_HEADERS, ...CONFIG_TOKENS, ...urlTokens]), (report) => {
      const hosts = extractRegistryHosts(report, {});
      extractedHostCount += Number(hosts.includes("a.test"));
      expect(hosts.filter((host) => !parseHostRule(host) || /\*|made-up/.test(host))).toEqual([]);
    }),
    { numRuns: 2000 },
  );
  expect(extractedHostCount).toBeGreaterThan(10);
});

test("includes PyPI's download host if pip uses the public index", () => {
  expect(extractRegistryHosts("", { PIP_INDEX_URL: "https://pypi.org/simple" })).toContain("files.pythonhosted.org");
});

test("excludes PyPI's download host if pip uses a mirror", () => {
  const hosts = extractRegistryHosts("", { PIP_INDEX_URL: "https://mirror.test/simple" });
  expect(hosts).toContain("mirror.test");
  expect(hosts).not.toContain("files.pythonhosted.org");
});

test("parses a repetitive report of 100,000 characters within 1 s of CPU time", async () => {
  const reportArbitrary = fc
    .tuple(
      fc.constantFrom(...SECTION_HEADERS),
      fc.constantFrom(...CONFIG_TOKENS),
      buildTextArbitrary([...CONFIG_TOKENS, "a", "@", ":"], { minLength: 1, maxLength: 3 }),
    )
    .map(([sectionHeader, prefix, repeatedText]) => (sectionHeader + prefix).padEnd(100_000, repeatedText));
  await fc.assert(
    fc.property(reportArbitrary, (report) => {
      expect(measureCpuMs(() => extractRegistryHosts(report, {}))).toBeLessThan(1000);
    }),
    { numRuns: 100, endOnFailure: true },
  );
});
