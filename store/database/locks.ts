import type { Database } from "../schema/tables.ts";

/** Acquires the lock `name` until the transaction ends. Later reads see every write of the lock's previous holders. */
export async function acquireLock(db: Database, name: string): Promise<void> {
  await db
    .insertInto("locks")
    .values({ name })
    .onConflict((conflict) => conflict.column("name").doUpdateSet({ name }))
    .execute();
}
