// Exits with code 1 unless Node.js satisfies `engines.node`. It is JavaScript because older versions cannot run TypeScript.
import { readFileSync } from "node:fs";

const { engines } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));
const minVersion = engines.node.replace(">=", "");

if (process.versions.node.localeCompare(minVersion, "en", { numeric: true }) < 0) {
  process.stderr.write(`Berth needs Node.js ${minVersion} or later, and this is ${process.version}.\n`);
  process.exit(1);
}
