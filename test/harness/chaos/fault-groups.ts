import { ENGINE_FAULTS, SANDBOX_FAULTS } from "./docker-faults.ts";
import type { Fault } from "./fault-batch.ts";
import { CRASH_AT_FAILPOINT, PROCESS_FAULTS } from "./process-faults.ts";
import type { TestEnvironmentOptions } from "./test-environment.ts";

/** Related faults. Each group has its own test environment, so that a session error can be attributed to its cause. */
export interface FaultGroup extends TestEnvironmentOptions {
  name: string;
  faults: Fault[];
  /** True if the faults affect only the worker, the API and Temporal. */
  hasOnlyProcessFaults: boolean;
}

const DEFAULTS = { engineFlags: [], hasFailpoints: false, hasOnlyProcessFaults: false };

export const FAULT_GROUPS: FaultGroup[] = [
  { ...DEFAULTS, name: "process", faults: PROCESS_FAULTS, hasOnlyProcessFaults: true },
  { ...DEFAULTS, name: "failpoint", faults: [CRASH_AT_FAILPOINT], hasOnlyProcessFaults: true, hasFailpoints: true },
  { ...DEFAULTS, name: "sandbox", faults: SANDBOX_FAULTS },
  { ...DEFAULTS, name: "engine", faults: ENGINE_FAULTS, engineFlags: ["--live-restore", "--disk", "600M"] },
];

/** Returns `count` faults: first one of each kind, then each kind in proportion to its weight. */
export function planFaults(kinds: Fault[], count: number): Fault[] {
  return kinds
    .flatMap((fault) => Array.from({ length: count }, (_, index) => ({ fault, rank: index / fault.weight })))
    .sort((a, b) => a.rank - b.rank)
    .slice(0, count)
    .map(({ fault }) => fault);
}
