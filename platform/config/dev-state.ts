/** The state file of `berth dev`, from which other commands on the machine read its keys and Temporal address. */
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { readSettings, type Settings } from "./settings.ts";

const devStateSchema = z.object({
  apiKey: z.string().optional(),
  encryptionKey: z.string().optional(),
  /** The PID of the `berth dev` process that last used the data directory. */
  pid: z.int().optional(),
  /** The Temporal development server that `berth dev` started. */
  temporal: z.object({ pid: z.int(), port: z.int(), uiPort: z.int() }).optional(),
});

export type DevState = z.output<typeof devStateSchema>;

export const getDevStatePath = (dataDirectory: string) => join(dataDirectory, "dev.json");

/** Reads the state file. Returns an empty state if the file does not exist, and throws if it is invalid. */
export function readDevState(dataDirectory: string): DevState {
  const path = getDevStatePath(dataDirectory);
  if (!existsSync(path)) return {};
  try {
    return devStateSchema.parse(JSON.parse(readFileSync(path, "utf8")));
  } catch {
    // The parser's error is dropped because its message could quote a key.
    throw new Error(
      `${path} cannot be read as the JSON that berth dev wrote. Restore it: it contains the encryption key.`,
    );
  }
}

/** Merges `changes` into the state file, and replaces the file atomically. */
export function updateDevState(dataDirectory: string, changes: DevState): void {
  mkdirSync(dataDirectory, { recursive: true, mode: 0o700 });
  const path = getDevStatePath(dataDirectory);
  const temporaryPath = `${path}.${process.pid}`;
  const json = JSON.stringify({ ...readDevState(dataDirectory), ...changes }, null, 2);
  writeFileSync(temporaryPath, `${json}\n`, { mode: 0o600, flush: true });
  renameSync(temporaryPath, path);
}

/** Reads the settings from the environment, with the state file's values as defaults. */
export function loadSettings(): Settings {
  const { BERTH_DATA_DIR, TEMPORAL_ADDRESS } = readSettings();
  const { apiKey, encryptionKey, temporal } = readDevState(BERTH_DATA_DIR);
  const { env } = process;
  const devServer = TEMPORAL_ADDRESS ? undefined : temporal;
  return readSettings({
    ...env,
    BERTH_API_KEY: env.BERTH_API_KEY || apiKey,
    BERTH_ENCRYPTION_KEYS: env.BERTH_ENCRYPTION_KEYS || encryptionKey,
    TEMPORAL_ADDRESS: TEMPORAL_ADDRESS ?? (devServer && `127.0.0.1:${devServer.port}`),
    BERTH_TEMPORAL_UI_URL: env.BERTH_TEMPORAL_UI_URL || (devServer && `http://127.0.0.1:${devServer.uiPort}`),
  });
}

/** Generates an API key and an encryption key, each only if it is not set, and saves them in the state file. */
export function generateMissingKeys({ BERTH_DATA_DIR, BERTH_API_KEY, BERTH_ENCRYPTION_KEYS }: Settings): void {
  updateDevState(BERTH_DATA_DIR, {
    ...(!BERTH_API_KEY && { apiKey: `berth_${randomBytes(24).toString("base64url")}` }),
    ...(BERTH_ENCRYPTION_KEYS.length === 0 && { encryptionKey: randomBytes(32).toString("base64") }),
  });
}
