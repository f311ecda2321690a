import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import type { TLSConfig } from "@temporalio/client";
import { createValidationError, getErrorMessage } from "../../core/errors.ts";
import type { Settings } from "../config/settings.ts";

const CLIENT_CERT_SETTING = "TEMPORAL_TLS_CLIENT_CERT_PATH";
const CLIENT_KEY_SETTING = "TEMPORAL_TLS_CLIENT_KEY_PATH";
const CA_CERT_SETTING = "TEMPORAL_TLS_SERVER_CA_CERT_PATH";
const SERVER_NAME_SETTING = "TEMPORAL_TLS_SERVER_NAME";

/** Returns the Temporal server's `HOST:PORT`. */
export const getTemporalAddress = (settings: Settings) => settings.TEMPORAL_ADDRESS ?? "127.0.0.1:7233";

/** Reads and parses a PEM file. The Temporal SDK would report an invalid file only as an unreachable server. */
function readPem<Parsed>(settingName: string, path: string, expectedContent: string, parse: (pem: string) => Parsed) {
  // If the value is a key instead of a path, the error from `readFileSync` would quote the key.
  if (path.includes("-----BEGIN"))
    throw createValidationError(settingName, "must be the path of a file, not its contents");
  let text: string;
  try {
    text = readFileSync(path, "utf8").replace(/^\uFEFF/, "");
  } catch (error) {
    throw createValidationError(settingName, `cannot be read (${getErrorMessage(error)})`);
  }
  try {
    return { bytes: Buffer.from(text), parsed: parse(text) };
  } catch {
    throw createValidationError(settingName, `${path} does not contain ${expectedContent}`);
  }
}

const readCertificate = (settingName: string, path: string) =>
  readPem(settingName, path, "a certificate in PEM", (pem) => new X509Certificate(pem));

function readClientCertPair({
  [CLIENT_CERT_SETTING]: certPath,
  [CLIENT_KEY_SETTING]: keyPath,
}: Settings): TLSConfig["clientCertPair"] {
  if (!certPath && !keyPath) return undefined;
  if (!certPath || !keyPath)
    throw createValidationError(
      certPath ? CLIENT_KEY_SETTING : CLIENT_CERT_SETTING,
      `is required with ${certPath ? CLIENT_CERT_SETTING : CLIENT_KEY_SETTING}`,
    );
  const certificate = readCertificate(CLIENT_CERT_SETTING, certPath);
  const key = readPem(CLIENT_KEY_SETTING, keyPath, "a private key in PEM with no passphrase", (pem) =>
    createPrivateKey(pem),
  );
  if (!certificate.parsed.checkPrivateKey(key.parsed))
    throw createValidationError(CLIENT_KEY_SETTING, `is not the key of ${CLIENT_CERT_SETTING}`);
  return { crt: certificate.bytes, key: key.bytes };
}

/** Enables TLS if an API key or any TLS setting is present, unless `TEMPORAL_TLS` is false. */
function buildTlsConfig(settings: Settings): TLSConfig | false {
  const firstTlsSetting = (
    [CLIENT_CERT_SETTING, CLIENT_KEY_SETTING, CA_CERT_SETTING, SERVER_NAME_SETTING] as const
  ).find((name) => settings[name]);
  if (firstTlsSetting && settings.TEMPORAL_TLS === false)
    throw createValidationError(firstTlsSetting, "cannot be used with TEMPORAL_TLS=false");
  if (!(settings.TEMPORAL_TLS ?? firstTlsSetting ?? settings.TEMPORAL_API_KEY)) return false;
  const caPath = settings[CA_CERT_SETTING];
  return {
    serverNameOverride: settings[SERVER_NAME_SETTING],
    serverRootCACertificate: caPath ? readCertificate(CA_CERT_SETTING, caPath).bytes : undefined,
    clientCertPair: readClientCertPair(settings),
  };
}

/** Builds the options that the client's `Connection` and the worker's `NativeConnection` share. */
export function buildTemporalConnectionOptions(settings: Settings) {
  return {
    address: getTemporalAddress(settings),
    tls: buildTlsConfig(settings),
    apiKey: settings.TEMPORAL_API_KEY,
    // A proxy that serves several namespaces routes requests by this header.
    metadata: { "temporal-namespace": settings.TEMPORAL_NAMESPACE },
  };
}
