import { setImmediate } from "node:timers/promises";
import type { Logger } from "../../platform/telemetry/logger.ts";
import { metrics } from "../../platform/telemetry/metrics.ts";
import { type AuditRecord, upsertAuditRecords } from "../../store/auth/audit.ts";
import type { Store } from "../../store/store.ts";

/** How long a record waits to be batched with a write that another request triggers. */
const BATCH_DELAY_MS = 100;
const RETRY_DELAY_MS = 1000;
const MAX_RECORDS_PER_WRITE = 200;
/** Limit on the records that are buffered in memory while the store is unavailable. */
const MAX_PENDING_RECORDS = 5000;

/**
 * Writes audit records in batches, so that concurrent requests share a commit. Batches are written one at a time, so a
 * record's `started` version never overwrites its final outcome.
 */
export class AuditWriter {
  readonly #store: Store;
  readonly #log: Logger;
  readonly #pendingRecords = new Set<AuditRecord>();
  /** The most recently scheduled write. */
  #lastWrite: Promise<void> = Promise.resolve();
  /** The write that is scheduled but has not started, if there is one. */
  #queuedWrite: Promise<void> | undefined;
  #flushTimer: NodeJS.Timeout | undefined;
  #hasLastWriteFailed = false;

  constructor(store: Store, log: Logger) {
    this.#store = store;
    this.#log = log;
  }

  /** Queues `record` by reference: the write stores the values that it has at that time. */
  enqueue(record: AuditRecord): void {
    if (this.#pendingRecords.size < MAX_PENDING_RECORDS) this.#pendingRecords.add(record);
    else this.#log.error({ ...record, details: undefined }, "an audit entry was dropped");
    this.#scheduleFlush(BATCH_DELAY_MS);
  }

  /** Resolves after an attempt to write all queued records. It never rejects: a failed write is retried later. */
  flush(): Promise<void> {
    // A SQLite commit blocks the event loop. Yielding first lets the handler send its command to the worker, which then
    // runs it concurrently with the commit.
    this.#queuedWrite ??= this.#lastWrite.then(() => setImmediate()).then(() => this.#writePendingRecords());
    this.#lastWrite = this.#queuedWrite;
    return this.#queuedWrite;
  }

  #scheduleFlush(delayMs: number): void {
    this.#flushTimer ??= setTimeout(() => void this.flush(), delayMs).unref();
  }

  async #writePendingRecords(): Promise<void> {
    clearTimeout(this.#flushTimer);
    this.#flushTimer = undefined;
    this.#queuedWrite = undefined;
    const records = [...this.#pendingRecords];
    this.#pendingRecords.clear();
    try {
      while (records.length > 0) {
        await upsertAuditRecords(this.#store, records.slice(0, MAX_RECORDS_PER_WRITE));
        records.splice(0, MAX_RECORDS_PER_WRITE);
        metrics?.auditWrites.labels("stored").inc();
      }
      this.#hasLastWriteFailed = false;
    } catch (err) {
      if (!this.#hasLastWriteFailed)
        this.#log.error({ err, recordCount: records.length }, "could not write the audit trail; trying again");
      this.#hasLastWriteFailed = true;
      metrics?.auditWrites.labels("failed").inc();
      for (const record of records) this.#pendingRecords.add(record);
      this.#scheduleFlush(RETRY_DELAY_MS);
    }
  }
}
