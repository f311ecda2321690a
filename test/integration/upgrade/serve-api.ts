/**
 * Runs the API from source, so that its tests need no build. `Date.now` starts at `CLOCK_START_MS`, so that the
 * recorded tokens and files have not expired.
 */
import { startApi } from "../../../api/server.ts";
import { readSettings } from "../../../platform/config/settings.ts";
import { createLogger } from "../../../platform/telemetry/logger.ts";

const getRealTime = Date.now;
const offsetMs = getRealTime() - Number(process.env.CLOCK_START_MS);
Date.now = () => getRealTime() - offsetMs;

await startApi(readSettings(), createLogger("error"));
