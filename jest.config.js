/** Jest loads modules as CommonJS, so SWC also transforms these packages, which ship only ES modules. */
const ES_MODULE_PACKAGES = [
  "eventsource-parser",
  "fast-check",
  "is-network-error",
  "kysely",
  "p-limit",
  "p-retry",
  "unbash",
  "yocto-queue",
].join("|");

const common = {
  transform: { "\\.[jt]s$": ["@swc/jest", { jsc: { target: "esnext", parser: { syntax: "typescript" } } }] },
  transformIgnorePatterns: [`/node_modules/(?!(${ES_MODULE_PACKAGES})/)`, "<rootDir>/dist/"],
  modulePathIgnorePatterns: ["<rootDir>/dist/"],
};

export default {
  testTimeout: 120_000,
  maxWorkers: 2,
  maxConcurrency: 4,
  projects: [
    { ...common, displayName: "unit", testMatch: ["<rootDir>/test/unit/**/*.test.ts"] },
    {
      ...common,
      displayName: "integration",
      testMatch: ["<rootDir>/test/{workflows,integration}/**/*.test.ts"],
      globalSetup: "<rootDir>/test/support/global-setup.ts",
      globalTeardown: "<rootDir>/test/support/global-teardown.ts",
    },
  ],
};
