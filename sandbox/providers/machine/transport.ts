import type { ProcessStreams, SpawnOptions } from "../../provider.ts";

/** Starts processes on a machine, and connects to ports on its loopback interface. */
export interface MachineTransport {
  spawn(argv: string[], options?: SpawnOptions): Promise<ProcessStreams>;
  /** Returns undefined if nothing listens on `port`. */
  connect(port: number): Promise<ProcessStreams | undefined>;
}
