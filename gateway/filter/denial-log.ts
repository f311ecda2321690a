import type { NetworkDenial } from "../../core/network/policy.ts";
import type { DenialReport } from "../../core/protocols/gateway.ts";
import { setAndEvictOldest } from "./bounded-map.ts";

/** Longer than it takes to replace a worker, so that the new worker can still fetch the denials. */
const RETENTION_MS = 10 * 60_000;
const MAX_ENTRIES_PER_SANDBOX = 100;

type DenialEntry = NetworkDenial & { sandboxId: string; sequence: number; recordedAt: number };

/** Stores recent denials for workers to fetch. A denial replaces an earlier one with the same host, port and reason. */
export class DenialLog {
  readonly #entriesBySandboxId = new Map<string, Map<string, DenialEntry>>();
  #lastSequence = 0;

  add(sandboxId: string, denial: NetworkDenial): void {
    const entries = this.#entriesBySandboxId.get(sandboxId) ?? new Map<string, DenialEntry>();
    this.#entriesBySandboxId.set(sandboxId, entries);
    const entry = { ...denial, sandboxId, sequence: ++this.#lastSequence, recordedAt: performance.now() };
    setAndEvictOldest(entries, `${denial.host} ${denial.port} ${denial.reason}`, entry, MAX_ENTRIES_PER_SANDBOX);
  }

  /** Lists the denials with a sequence number above `afterSequence`, and deletes expired entries. */
  listAfter(afterSequence: number): DenialReport[] {
    const now = performance.now();
    const reports: DenialReport[] = [];
    for (const [sandboxId, entries] of this.#entriesBySandboxId) {
      for (const [key, { recordedAt, ...entry }] of entries) {
        const ageMs = now - recordedAt;
        if (ageMs > RETENTION_MS) entries.delete(key);
        else if (entry.sequence > afterSequence) reports.push({ ...entry, ageMs });
      }
      if (entries.size === 0) this.#entriesBySandboxId.delete(sandboxId);
    }
    return reports;
  }
}
