import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { Readable } from "node:stream";
import ssh2, { type Client, type ClientChannel, type ServerHostKeyAlgorithm } from "ssh2";
import { ApiError, DisconnectedError, getErrorMessage } from "../../../core/errors.ts";
import { formatCommandLine } from "../../../core/exec/shell-quoting.ts";
import type { SshHost } from "../../../platform/config/ssh-hosts.ts";
import type { ProcessStreams } from "../../provider.ts";
import type { MachineTransport } from "../machine/transport.ts";

/** By default sshd drops connections beyond 10 unauthenticated ones, and several workers can share a server. */
const MAX_CONCURRENT_HANDSHAKES = 4;
/** The reason codes of SSH_MSG_CHANNEL_OPEN_FAILURE, from RFC 4254. */
const OPEN_FAILURE_REASON = { prohibited: 1, connectFailed: 2 };

/** Lists the algorithms that make a server with several host keys present the one of `keyType`. */
const listHostKeyAlgorithms = (keyType: string) =>
  (keyType === "ssh-rsa" ? ["rsa-sha2-512", "rsa-sha2-256"] : [keyType]) as ServerHostKeyAlgorithm[];

async function connectClient({ name, address, port, user, private_key_file, host_key }: SshHost): Promise<Client> {
  const client = new ssh2.Client();
  let isHostKeyMismatch = false;
  try {
    client.connect({
      host: address,
      port,
      username: user,
      privateKey: await readFile(private_key_file),
      algorithms: { serverHostKey: listHostKeyAlgorithms(host_key.type) },
      hostVerifier: (key: Buffer) => {
        isHostKeyMismatch = !key.equals(host_key.bytes);
        return !isHostKeyMismatch;
      },
      readyTimeout: 10_000,
      keepaliveInterval: 5000,
    });
    await once(client, "ready");
    return client.setNoDelay(true).on("error", () => client.destroy());
  } catch (error) {
    client.on("error", () => {}).destroy();
    const cause = isHostKeyMismatch ? "its host key is not the host_key in BERTH_SSH_HOSTS" : getErrorMessage(error);
    throw new DisconnectedError(`could not log in to the ssh host ${name}: ${cause}`);
  }
}

/**
 * Returns a function that opens a connection, with at most `MAX_CONCURRENT_HANDSHAKES` in progress. A failure also
 * rejects the calls that are queued behind it, which would otherwise each wait for the same timeout.
 */
function createConnector(host: SshHost): () => Promise<Client> {
  const queueTails: (Promise<Client> | undefined)[] = [];
  let callCount = 0;
  return () => {
    const queueIndex = callCount++ % MAX_CONCURRENT_HANDSHAKES;
    const connecting = queueTails[queueIndex]?.then(() => connectClient(host)) ?? connectClient(host);
    queueTails[queueIndex] = connecting;
    return connecting.finally(() => {
      if (queueTails[queueIndex] === connecting) queueTails[queueIndex] = undefined;
    });
  };
}

/** Opens the connection's only channel, and ends the connection when that closes. Resolves to the error on failure. */
function openChannel(
  client: Client,
  requestChannel: (callback: (error: Error | undefined, channel: ClientChannel) => void) => void,
): Promise<ProcessStreams | (Error & { reason?: unknown })> {
  return new Promise((resolve) => {
    requestChannel((error, channel) => {
      if (error) {
        client.end();
        return resolve(error);
      }
      channel.on("close", () => client.end()).on("error", () => client.destroy());
      resolve({
        stdin: channel,
        stdout: channel,
        stderr: channel.stderr ?? Readable.from([]),
        close: () => client.destroy(),
      });
    });
  });
}

/**
 * Creates a transport that runs processes over SSH. Each process has its own connection, because a server allows few
 * channels per connection and they would share its flow control window.
 */
export function createSshTransport(host: SshHost): MachineTransport {
  const openConnection = createConnector(host);
  return {
    async spawn(argv, { terminal = false } = {}) {
      const options = terminal ? { pty: { term: "xterm" } } : {};
      const client = await openConnection();
      const command = `exec ${formatCommandLine(argv)}`;
      const result = await openChannel(client, (callback) => client.exec(command, options, callback));
      if (result instanceof Error)
        throw new DisconnectedError(`the ssh host ${host.name} rejected a command: ${result.message}`);
      return result;
    },

    async connect(port) {
      const client = await openConnection();
      const result = await openChannel(client, (callback) =>
        client.forwardOut("127.0.0.1", 0, "localhost", port, callback),
      );
      if (!(result instanceof Error)) return result;
      if (result.reason === OPEN_FAILURE_REASON.connectFailed) return undefined;
      throw result.reason === OPEN_FAILURE_REASON.prohibited
        ? new ApiError("forbidden", `The ssh host ${host.name} does not forward ports; see its AllowTcpForwarding.`)
        : new DisconnectedError(`the ssh host ${host.name} did not forward port ${port}: ${result.message}`);
    },
  };
}
