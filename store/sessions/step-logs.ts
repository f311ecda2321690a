/** Step logs, stored in chunks. Secrets must be masked before they are passed to this module. */

import { SupersededError } from "../../core/errors.ts";
import { KiB, MiB } from "../../core/limits.ts";
import type { Database } from "../schema/tables.ts";
import type { Store } from "../store.ts";
import { type AttemptId, findStep } from "./steps.ts";
import { lockSession } from "./transaction.ts";

/** The oldest chunks of a longer log are deleted. */
export const MAX_STEP_LOG_BYTES = 8 * MiB;

const MAX_CHUNK_BYTES = 256 * KiB;
const MAX_CHUNKS_PER_READ = 64;
const MAX_TAIL_BYTES = 4 * KiB;

const selectLogChunks = (db: Database, sessionId: string, stepId: string) =>
  db.selectFrom("logs").where("session_id", "=", sessionId).where("step_id", "=", stepId);

async function insertLogChunks(db: Database, { sessionId, stepId, attempt }: AttemptId, output: Buffer): Promise<void> {
  const lastChunk = await selectLogChunks(db, sessionId, stepId)
    .select(["ends_at", "attempt"])
    .orderBy("ends_at", "desc")
    .limit(1)
    .executeTakeFirst();
  const attemptHeader = lastChunk && lastChunk.attempt !== attempt ? `\n[berth: attempt ${attempt}]\n` : "";
  const content = Buffer.concat([Buffer.from(attemptHeader), output]);
  let logLength = lastChunk?.ends_at ?? 0;
  for (let offset = 0; offset < content.length; offset += MAX_CHUNK_BYTES) {
    const bytes = content.subarray(offset, offset + MAX_CHUNK_BYTES);
    const range = { starts_at: logLength, ends_at: logLength + bytes.length };
    await db
      .insertInto("logs")
      .values({ session_id: sessionId, step_id: stepId, ...range, attempt, bytes })
      .execute();
    logLength = range.ends_at;
  }
  if (logLength <= MAX_STEP_LOG_BYTES) return;
  await db
    .deleteFrom("logs")
    .where("session_id", "=", sessionId)
    .where("step_id", "=", stepId)
    .where("ends_at", "<=", logLength - MAX_STEP_LOG_BYTES)
    .execute();
}

/**
 * Appends `output`, which is the masked form of the command's output from `startOffset` to `endOffset`, unless another
 * reader has already appended from `startOffset`. Returns the offset from which to read next, so that no output is
 * stored twice or skipped.
 */
export async function appendStepLog(
  store: Store,
  attemptId: AttemptId,
  startOffset: number,
  endOffset: number,
  output: Buffer,
): Promise<number> {
  const { sessionId, stepId, attempt } = attemptId;
  const { nextOffset, revision } = await store.db.transaction().execute(async (db) => {
    // This is undefined if the session has ended. The tail of a command's output can still be appended then.
    const session = await lockSession(db, sessionId);
    // An ended session is not locked, so this compare-and-set on the step's row arbitrates between readers.
    const { numUpdatedRows } = await db
      .updateTable("steps")
      .set({ log_offset: endOffset })
      .where("session_id", "=", sessionId)
      .where("id", "=", stepId)
      .where("attempt", "=", attempt)
      .where("log_offset", "=", startOffset)
      .executeTakeFirst();
    if (numUpdatedRows === 0n) {
      const step = await findStep(db, sessionId, stepId);
      if (step?.attempt !== attempt) throw new SupersededError();
      return { nextOffset: step.log_offset };
    }
    await insertLogChunks(db, attemptId, output);
    return { nextOffset: endOffset, revision: session?.revision };
  });
  if (revision) store.changes.publish(sessionId, revision);
  return nextOffset;
}

/**
 * Reads the next chunks of a log from `offset`. `dropped` is the number of deleted bytes between `offset` and `bytes`,
 * and `end` is the offset for the next call.
 */
export async function readStepLog(store: Store, sessionId: string, stepId: string, offset: number) {
  const chunks = await selectLogChunks(store.db, sessionId, stepId)
    .select(["starts_at", "ends_at", "bytes"])
    .where("ends_at", ">", offset)
    .orderBy("ends_at")
    .limit(MAX_CHUNKS_PER_READ)
    .execute();
  return {
    bytes: Buffer.concat(chunks.map(({ bytes }) => bytes)),
    dropped: (chunks[0]?.starts_at ?? offset) - offset,
    end: chunks.at(-1)?.ends_at ?? offset,
  };
}

/** Returns up to `MAX_TAIL_BYTES` from the end of one attempt's log, starting at a line boundary if it contains one. */
export async function readStepLogTail(
  db: Database,
  sessionId: string,
  stepId: string,
  attempt: number,
): Promise<string> {
  const attemptChunks = selectLogChunks(db, sessionId, stepId).where("attempt", "=", attempt);
  const lastChunk = await attemptChunks.select("ends_at").orderBy("ends_at", "desc").limit(1).executeTakeFirst();
  if (!lastChunk) return "";
  const chunks = await attemptChunks
    .select("bytes")
    .where("ends_at", ">=", lastChunk.ends_at - MAX_TAIL_BYTES)
    .orderBy("ends_at")
    .execute();
  const content = Buffer.concat(chunks.map(({ bytes }) => bytes));
  const tail = content.subarray(-MAX_TAIL_BYTES).toString();
  const isTruncated = content.length > MAX_TAIL_BYTES;
  return isTruncated ? tail.replace(/^.*\n(?=.)/, "") : tail.replace(/^\n\[berth: attempt \d+\]\n/, "");
}
