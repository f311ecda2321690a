import { hashKeyFormat } from "../core/stored/auth.ts";
import type { Settings } from "../platform/config/settings.ts";
import { generateRandomHex, Keyring } from "../platform/crypto.ts";
import { type BlobStore, openBlobStore } from "./blobs/blob-store.ts";
import { openDatabase } from "./database/open.ts";
import { EncryptedField } from "./schema/encrypted-field.ts";
import type { Database } from "./schema/tables.ts";
import { SessionChangeWatcher } from "./sessions/change-watcher.ts";

/** The first parameter of most functions in `store/`. */
export interface Store {
  db: Database;
  blobs: BlobStore;
  changes: SessionChangeWatcher;
  keyring: Keyring;
  /** Distinguishes this installation's containers and task queues from those of other installations. */
  installationId: string;
  /** The key for `computeKeyedHash`. Unlike the encryption keys it is never rotated, so hashes stay valid. */
  hashKey: string;
  /** How long ended sessions and audit records are retained. 0 retains them indefinitely. */
  retentionDays: number;
}

const INSTALLATION_OWNER = { tenant: "", id: "installation" };
const hashKeyField = new EncryptedField("hash_key", hashKeyFormat);

/**
 * Opens the database and the blob store, and initializes a new installation. Throws if `BERTH_ENCRYPTION_KEYS` lacks
 * the key with which the database was encrypted.
 */
export async function openStore(settings: Settings): Promise<Store> {
  const keyring = new Keyring(settings.BERTH_ENCRYPTION_KEYS);
  const newInstallation = {
    singleton: 1,
    id: generateRandomHex(6),
    hash_key: hashKeyField.encrypt(keyring, INSTALLATION_OWNER, generateRandomHex(32)),
  } as const;
  const blobs = await openBlobStore(settings);
  const connection = await openDatabase(settings);
  const { db } = connection;
  await db
    .insertInto("installation")
    .values(newInstallation)
    .onConflict((conflict) => conflict.doNothing())
    .execute();
  const installation = await db.selectFrom("installation").selectAll().executeTakeFirstOrThrow();
  const hashKey = hashKeyField.decrypt(keyring, INSTALLATION_OWNER, installation.hash_key);
  return {
    db,
    blobs,
    changes: new SessionChangeWatcher(connection),
    keyring,
    installationId: installation.id,
    hashKey,
    retentionDays: settings.BERTH_RETENTION_DAYS,
  };
}

export async function closeStore({ db, changes }: Store): Promise<void> {
  await changes.close();
  await db.destroy();
}
