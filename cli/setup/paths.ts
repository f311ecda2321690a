import { findPackageJSON } from "node:module";
import { homedir } from "node:os";
import { dirname, join } from "node:path";

/** The directory of Berth's package.json. This module is two levels below it as source, and three in `dist/`. */
export const PACKAGE_ROOT = dirname(findPackageJSON(import.meta.url) ?? "");

export const CACHE_DIRECTORY = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "berth");

/** Holds the Temporal CLI that `berth setup` fetches. */
export const TEMPORAL_CLI_DIRECTORY = join(CACHE_DIRECTORY, "temporal");
