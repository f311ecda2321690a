import { fork } from "node:child_process";
import { FILTER_UID } from "./constants.ts";
import type { FilterMethods } from "./filter/filter.ts";

interface FilterResponse {
  id: number;
  result?: unknown;
  error?: string;
}

/**
 * Starts the filter as a child process and calls its methods over IPC. If the filter exits, the controller exits too,
 * which removes every sandbox's network interface.
 */
export class FilterProcess {
  readonly #child = fork(process.argv[1] ?? "", ["filter"], { uid: FILTER_UID, gid: FILTER_UID });
  readonly #pendingCalls = new Map<number, (response: FilterResponse) => void>();
  #nextCallId = 0;

  constructor() {
    this.#child.on("exit", () => process.exit(1));
    this.#child.on("message", (response: FilterResponse) => this.#pendingCalls.get(response.id)?.(response));
  }

  /** Calls a method of the filter. The result is untrusted: the controller may forward it, but must not act on it. */
  call<Method extends keyof FilterMethods>(
    method: Method,
    input: Parameters<FilterMethods[Method]>[0],
  ): Promise<unknown> {
    const id = this.#nextCallId++;
    return new Promise((resolve, reject) => {
      this.#pendingCalls.set(id, ({ result, error }) =>
        error === undefined ? resolve(result) : reject(new Error(error)),
      );
      this.#child.send({ id, method, input });
    }).finally(() => this.#pendingCalls.delete(id));
  }
}
