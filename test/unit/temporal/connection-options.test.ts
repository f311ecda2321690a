import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readSettings } from "../../../platform/config/settings.ts";
import { buildTemporalConnectionOptions } from "../../../platform/temporal/connection-options.ts";
import { type CertificatePaths, createCertificate } from "../../support/certificates.ts";
import type { EnvOverrides } from "../../support/processes.ts";

const API_KEY_ENV = { TEMPORAL_API_KEY: "fake-temporal-key" };

const buildOptions = (env: EnvOverrides) => buildTemporalConnectionOptions(readSettings(env));

test.each([
  ["disables TLS by default", {}, false],
  ["enables TLS if TEMPORAL_TLS is true", { TEMPORAL_TLS: "true" }, true],
  ["enables TLS if an API key is set", API_KEY_ENV, true],
  ["disables TLS if TEMPORAL_TLS is false, even with an API key", { ...API_KEY_ENV, TEMPORAL_TLS: "false" }, false],
])("%s", (_, env, isTlsExpected) => {
  expect(Boolean(buildOptions(env).tls)).toBe(isTlsExpected);
});

describe("with a client certificate", () => {
  let directory: string;
  let clientIdentity: CertificatePaths;
  let otherIdentity: CertificatePaths;
  beforeAll(async () => {
    directory = mkdtempSync(join(tmpdir(), "berth-certificates-"));
    clientIdentity = await createCertificate(directory, "client");
    otherIdentity = await createCertificate(directory, "other");
  });
  afterAll(() => rmSync(directory, { recursive: true }));

  const buildOptionsWithKey = (keyPath: string, env: EnvOverrides = {}) =>
    buildOptions({ TEMPORAL_TLS_CLIENT_CERT_PATH: clientIdentity.cert, TEMPORAL_TLS_CLIENT_KEY_PATH: keyPath, ...env });

  test("requires a key path", () => {
    expect(() => buildOptionsWithKey("")).toThrow("TEMPORAL_TLS_CLIENT_KEY_PATH: is required with");
  });

  test("rejects the key of another certificate", () => {
    expect(() => buildOptionsWithKey(otherIdentity.key)).toThrow("TEMPORAL_TLS_CLIENT_KEY_PATH: is not the key of");
  });

  test("rejects a file that contains no private key", () => {
    expect(() => buildOptionsWithKey(clientIdentity.cert)).toThrow("does not contain a private key");
  });

  test("rejects a key path that does not exist", () => {
    expect(() => buildOptionsWithKey(join(directory, "missing"))).toThrow(/cannot be read.*ENOENT/);
  });

  test("rejects a key that is passed instead of its path, without quoting it", () => {
    expect(() => buildOptionsWithKey(readFileSync(clientIdentity.key, "utf8"))).toThrow(
      /^TEMPORAL_TLS_CLIENT_KEY_PATH: must be the path of a file, not its contents$/,
    );
  });

  test("rejects TEMPORAL_TLS=false", () => {
    expect(() => buildOptionsWithKey(clientIdentity.key, { TEMPORAL_TLS: "false" })).toThrow(
      "cannot be used with TEMPORAL_TLS=false",
    );
  });
});
