/** Connects to processes in a container through the engine's exec and attach APIs. */
import { type Duplex, PassThrough, Writable } from "node:stream";
import type Docker from "dockerode";
import { KiB } from "../../../core/limits.ts";
import type { ProcessStreams, SpawnOptions } from "../../provider.ts";
import { callDocker } from "./docker-api.ts";

const FRAME_HEADER_BYTES = 8;
const STDERR_FRAME_TYPE = 2;
const STREAM_BUFFER_BYTES = 256 * KiB;

/** `init.sh` prints this when the initial shell exits, because the engine ends no stream while the container runs. */
export const INITIAL_SHELL_EXIT_MARKER = "berth-initial-shell-exited";

/**
 * Returns a function that splits the engine's multiplexed stream into `stdout` and `stderr`. dockerode's `demuxStream`
 * never ends its outputs and ignores backpressure.
 */
function createDemultiplexer(stdout: Writable, stderr: Writable): (chunk: Buffer) => void {
  let header: Buffer = Buffer.alloc(0);
  let remainingFrameBytes = 0;
  let destination = stdout;
  return (chunk) => {
    for (let unread = chunk; unread.length > 0;) {
      const part = unread.subarray(0, remainingFrameBytes || FRAME_HEADER_BYTES - header.length);
      unread = unread.subarray(part.length);
      if (remainingFrameBytes > 0) {
        destination.write(part);
        remainingFrameBytes -= part.length;
        continue;
      }
      header = header.length > 0 ? Buffer.concat([header, part]) : part;
      if (header.length < FRAME_HEADER_BYTES) continue;
      destination = header[0] === STDERR_FRAME_TYPE ? stderr : stdout;
      remainingFrameBytes = header.readUInt32BE(4);
      header = Buffer.alloc(0);
    }
  };
}

function createProcessStreams(socket: Duplex, isMultiplexed: boolean): ProcessStreams {
  const stdout = new PassThrough({ highWaterMark: STREAM_BUFFER_BYTES });
  const stderr = new PassThrough();
  const writeOutput = isMultiplexed ? createDemultiplexer(stdout, stderr) : (chunk: Buffer) => stdout.write(chunk);
  const close = () => socket.destroy();
  const stdin = new Writable({
    highWaterMark: STREAM_BUFFER_BYTES,
    writev(chunks, callback) {
      socket.cork();
      for (const [index, { chunk }] of chunks.entries())
        socket.write(chunk, index === chunks.length - 1 ? () => callback() : undefined);
      socket.uncork();
    },
    final: (callback) => void socket.end(callback),
    destroy: (error, callback) => {
      if (error) close();
      callback(null);
    },
  });
  stdout.on("drain", () => socket.resume());
  socket.on("data", (chunk: Buffer) => {
    writeOutput(chunk);
    if (stdout.writableNeedDrain) socket.pause();
  });
  socket.on("error", close).on("end", close);
  socket.on("close", () => {
    stdout.end();
    stderr.end();
    stdin.destroy();
  });
  return { stdin, stdout, stderr, close };
}

/** Starts `argv` in a container as `user`, in the directory `/`. */
export async function spawnInContainer(
  docker: Docker,
  containerId: string,
  user: string,
  argv: string[],
  { terminal: Tty = false }: SpawnOptions = {},
): Promise<ProcessStreams> {
  const streamOptions = { AttachStdin: true, AttachStdout: true, AttachStderr: true, Tty };
  const exec = await callDocker((abortSignal) =>
    docker.getContainer(containerId).exec({ ...streamOptions, Cmd: argv, User: user, WorkingDir: "/", abortSignal }),
  );
  const socket = await callDocker((abortSignal) => exec.start({ hijack: true, stdin: true, Tty, abortSignal }));
  return createProcessStreams(socket, !Tty);
}

/**
 * Attaches to the shell that a sandbox's init process starts. Only the caller that created the container may attach,
 * or two callers would share one shell.
 */
export async function attachInitialShell(docker: Docker, containerName: string): Promise<ProcessStreams> {
  const _query = { stream: true, stdin: true, stdout: true, stderr: true };
  // Without `_query` and `_body`, dockerode would also send the options as the body, which the shell would read.
  const buildRequest = (abortSignal: AbortSignal) => ({ _query, _body: {}, hijack: true, abortSignal });
  const socket = await callDocker((abortSignal) =>
    docker.getContainer(containerName).attach(buildRequest(abortSignal)),
  );
  const streams = createProcessStreams(socket as Duplex, true);
  streams.stderr.on("data", (chunk: Buffer) => chunk.includes(INITIAL_SHELL_EXIT_MARKER) && streams.close());
  return streams;
}
