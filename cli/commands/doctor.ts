import { loadSettings } from "../../platform/config/dev-state.ts";
import { checkPrerequisites } from "../dev/prerequisites.ts";
import { type CheckResult, runCheck } from "../doctor/check.ts";
import { checkApi, checkApiKey, checkHosts, checkTrialSession } from "../doctor/server-checks.ts";
import { EXIT_CODES } from "../exit-codes.ts";
import { type JsonOption, printJson } from "../output/print.ts";
import { Screen } from "../output/screen.ts";

/** Runs the checks in order, and skips those whose result follows from an earlier failure. */
async function* runChecks(): AsyncGenerator<CheckResult> {
  const settingsResult = await runCheck("Settings", "Correct or unset the variable.", async () => {
    loadSettings();
    return "valid";
  });
  yield settingsResult;
  if (!settingsResult.ok) return;

  const settings = loadSettings();
  const apiResult = await checkApi(settings);
  if (!apiResult.ok && !settings.BERTH_URL) yield* await checkPrerequisites(settings);
  yield apiResult;
  if (!apiResult.ok) return;

  const keyResult = await checkApiKey();
  yield keyResult;
  if (!keyResult.ok) return;

  const hostsResult = await checkHosts();
  if (hostsResult) yield hostsResult;
  if (!hostsResult || hostsResult.ok) yield await checkTrialSession();
}

const formatCheckResult = ({ ok, name, detail, remediation }: CheckResult) =>
  `${ok ? "✓" : "✗"} ${name}: ${detail}${remediation ? `\n    ${remediation}` : ""}`;

/** `cure` is the public name of `remediation` in the output of `--json`. */
const convertToJsonOutput = ({ name, ok, detail, remediation }: CheckResult) => ({
  name,
  ok,
  detail,
  cure: remediation,
});

/** `berth doctor`: prints the result of each check, and exits with code 1 if any fails. */
export async function runDoctorCommand({ json }: JsonOption): Promise<void> {
  const screen = new Screen(process.stdout);
  const results: CheckResult[] = [];
  for await (const result of runChecks()) {
    results.push(result);
    if (!json) screen.printLine(formatCheckResult(result));
  }
  const ok = results.every((result) => result.ok);
  if (json) printJson({ ok, checks: results.map(convertToJsonOutput) });
  if (!ok) process.exitCode = EXIT_CODES.failed;
}
