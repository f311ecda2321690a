import { createInterface } from "node:readline";
import { DisconnectedError } from "../../../core/errors.ts";
import { type GatewayCommand, type GatewayResponse, gatewayResponseSchema } from "../../../core/protocols/gateway.ts";
import type { ProcessStreams } from "../../provider.ts";

const RESPONSE_TIMEOUT_MS = 30_000;
const MAX_ERROR_OUTPUT_LENGTH = 500;

/** A connection to a gateway's control socket, through a relay process. It closes when the gateway stops. */
export class GatewayConnection {
  isClosed = false;
  readonly #relay: ProcessStreams;
  readonly #pendingRequests = new Map<number, PromiseWithResolvers<GatewayResponse>>();
  #nextRequestId = 0;
  #errorOutput = "";

  constructor(relay: ProcessStreams) {
    this.#relay = relay;
    relay.stderr.on("data", (chunk: Buffer) => {
      this.#errorOutput = (this.#errorOutput + chunk).slice(-MAX_ERROR_OUTPUT_LENGTH);
    });
    createInterface({ input: relay.stdout })
      .on("line", (line) => this.#handleResponse(line))
      .on("close", () => this.close());
  }

  /** Resolves when the gateway has executed `command`. Closes the connection after `RESPONSE_TIMEOUT_MS`. */
  async sendCommand(command: GatewayCommand): Promise<GatewayResponse> {
    if (this.isClosed) throw this.#createClosedError();
    const id = this.#nextRequestId++;
    const request = Promise.withResolvers<GatewayResponse>();
    this.#pendingRequests.set(id, request);
    using _timer = setTimeout(() => this.close(), RESPONSE_TIMEOUT_MS);
    // `order` is the protocol's key for the command.
    this.#relay.stdin.write(`${JSON.stringify({ id, order: command })}\n`);
    return await request.promise.finally(() => this.#pendingRequests.delete(id));
  }

  /** Closes the connection and rejects all pending requests. */
  close(): void {
    this.isClosed = true;
    this.#relay.close();
    for (const { reject } of this.#pendingRequests.values()) reject(this.#createClosedError());
  }

  #createClosedError(): Error {
    const detail = this.#errorOutput && `: ${this.#errorOutput.trim()}`;
    return new DisconnectedError(`the connection to the gateway closed${detail}`);
  }

  #handleResponse(line: string): void {
    try {
      const response = gatewayResponseSchema.parse(JSON.parse(line));
      const request = this.#pendingRequests.get(response.id);
      if (response.error === undefined) request?.resolve(response);
      else request?.reject(new Error(`gateway error: ${response.error}`));
    } catch {
      // If the engine cannot start the relay, it writes its error message to stdout.
      this.#errorOutput = line;
      this.close();
    }
  }
}
