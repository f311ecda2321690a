import { PostgresServer } from "./postgres.ts";
import type { EnvOverrides } from "./processes.ts";
import { S3Server } from "./s3.ts";

/** A PostgreSQL server and an S3 server, which production uses instead of SQLite and local blob files. */
export class StoreServers {
  readonly postgres: PostgresServer;
  readonly s3: S3Server;

  private constructor(postgres: PostgresServer, s3: S3Server) {
    this.postgres = postgres;
    this.s3 = s3;
  }

  /** Starts both servers. If one fails to start, the other is destroyed. */
  static async create(): Promise<StoreServers> {
    const pendingServers = [PostgresServer.create(), S3Server.create()] as const;
    try {
      return new StoreServers(...(await Promise.all(pendingServers)));
    } catch (error) {
      await Promise.allSettled(pendingServers.map(async (server) => (await server).destroy()));
      throw error;
    }
  }

  /** Creates an empty database and blob prefix, and returns the Berth settings that select them. */
  async createStore(): Promise<EnvOverrides> {
    return { BERTH_DATABASE_URL: await this.postgres.createDatabase(), ...this.s3.createPrefix() };
  }

  async destroy(): Promise<void> {
    await Promise.all([this.postgres.destroy(), this.s3.destroy()]);
  }
}
