import { getErrorMessage } from "../../core/errors.ts";

/** The result of one check of `berth doctor`. */
export interface CheckResult {
  name: string;
  ok: boolean;
  detail: string;
  /** How to fix the problem. Set only if `ok` is false. */
  remediation?: string;
}

export const createPassedResult = (name: string, detail: string): CheckResult => ({ name, ok: true, detail });

export function createFailedResult(name: string, detail: string, remediation: string): CheckResult {
  return { name, ok: false, detail, remediation };
}

/** Runs `check`, which returns the detail of a success or throws. A failure's detail is the error's first line. */
export async function runCheck(name: string, remediation: string, check: () => Promise<string>): Promise<CheckResult> {
  try {
    return createPassedResult(name, await check());
  } catch (error) {
    return createFailedResult(name, getErrorMessage(error).split("\n")[0] ?? "", remediation);
  }
}
