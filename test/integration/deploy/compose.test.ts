/** Checks the contents of docker-compose.yml. scripts/try-compose runs the stack. */
import { existsSync, readFileSync } from "node:fs";
import { parse } from "yaml";
import { readSettings } from "../../../platform/config/settings.ts";

interface Service {
  restart?: string;
  healthcheck?: object;
  ports?: string[];
  environment?: Record<string, string | number>;
  volumes?: (string | { target: string })[];
}

const composeText = readFileSync("docker-compose.yml", "utf8");
const composeFile = parse(composeText, { merge: true });
const services: Record<string, Service> = composeFile.services;

const listServiceNames = (predicate: (service: Service) => unknown) =>
  Object.entries(services)
    .filter(([, service]) => predicate(service))
    .map(([name]) => name);

/** Substitutes Compose variables: a required one with a valid secret, and an optional one with its default. */
const interpolateDefaults = (value: string | number) =>
  String(value)
    .replace(/\$\{\w+:\?[^}]*\}/g, "0".repeat(64))
    .replace(/\$\{\w+:-|\}/g, "");

test("publishes ports only for the API and Temporal's UI", () => {
  expect(listServiceNames(({ ports }) => ports)).toEqual(["api", "temporal-ui"]);
});

test("publishes ports only on loopback", () => {
  const bindAddresses = Object.values(services).flatMap(({ ports = [] }) => ports.map((port) => port.split(":")[0]));
  expect(new Set(bindAddresses)).toEqual(new Set(["127.0.0.1"]));
});

test("has no default for any secret", () => {
  const secrets = Object.values(services)
    .flatMap(({ environment = {} }) => Object.entries(environment))
    .filter(([name]) => /PASSWORD|PWD|KEY|DATABASE_URL/.test(name));
  expect(secrets.length).toBeGreaterThan(8);
  for (const [, value] of secrets) expect(value).toMatch(/\$\{\w+:\?/);
});

test("requires only variables that make-env writes", () => {
  const listCaptures = (text: string, pattern: RegExp) => Array.from(text.matchAll(pattern), ([, name]) => name);
  const requiredVariables = listCaptures(composeText, /\$\{(\w+):\?/g);
  const writtenVariables = listCaptures(readFileSync("deploy/compose/make-env", "utf8"), /^([A-Z_]+)=/gm);
  expect(requiredVariables).toContain("BERTH_ENCRYPTION_KEYS");
  expect(writtenVariables).toEqual(expect.arrayContaining(requiredVariables));
});

test("has a health check for every long-running service", () => {
  const longRunningServices = listServiceNames(({ restart }) => restart);
  expect(longRunningServices).toContain("api");
  expect(listServiceNames(({ healthcheck }) => healthcheck)).toEqual(longRunningServices);
});

test("mounts the engine's socket only in the worker", () => {
  expect(listServiceNames(({ volumes }) => JSON.stringify(volumes ?? []).includes("docker.sock"))).toEqual(["worker"]);
});

test("shares the blobs volume between the API and the worker", () => {
  expect(listServiceNames(({ volumes }) => volumes?.includes("blobs:/data"))).toEqual(["api", "worker"]);
});

test("mounts only files that exist", () => {
  const paths = composeText.match(/\.\/deploy\/[^:]+/g) ?? [];
  expect(paths).toHaveLength(3);
  expect(paths.filter((path) => !existsSync(path))).toEqual([]);
});

describe.each(["api", "worker"])("the service %s", (name) => {
  // The Docker client reads DOCKER_HOST, so it is not one of Berth's settings.
  const { DOCKER_HOST: _dockerHost, ...env } = Object.fromEntries(
    Object.entries(services[name]?.environment ?? {}).map(([variable, value]) => [
      variable,
      interpolateDefaults(value),
    ]),
  );

  test("has only settings that Berth accepts", () => {
    expect(env).toHaveProperty("TEMPORAL_ADDRESS");
    expect(Object.keys(readSettings(env))).toEqual(expect.arrayContaining(Object.keys(env)));
  });

  test("denies sandboxes access to the services' subnet", () => {
    const subnet = interpolateDefaults(composeFile.networks.default.ipam.config[0].subnet);
    expect(readSettings(env).BERTH_DENIED_HOSTS).toEqual([subnet]);
  });
});
