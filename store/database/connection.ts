/** The interface that each database driver implements. */
import type { Database } from "../schema/tables.ts";

export type SessionRevision = [sessionId: string, revision: number];

/** Receives the published changes. Without an argument, any session may have changed. */
export type ChangeListener = (changes?: SessionRevision[]) => void;

/**
 * Notifies every process that uses a database of committed session changes. A notification can be lost, and the
 * publishing process can receive its own.
 */
export interface ChangeNotifier {
  publish(change: SessionRevision): void;
  close(): Promise<void>;
}

export interface DatabaseConnection {
  db: Database;
  openNotifier(listener: ChangeListener): ChangeNotifier;
}
