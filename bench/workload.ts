/** The description of a workload, and the interface through which each implementation runs it. */
import { spawn } from "node:child_process";
import { PassThrough, type Readable } from "node:stream";
import { LAB } from "../test/support/lab.ts";

/** A command and its expected output. */
export type CommandCheck = [command: string, output: string];

export interface Workload {
  /** Setup commands. They run in order, each in its own shell, until one fails. */
  steps: string[];
  /** The files in `directory` are copied to `FILES_DIRECTORY` in the sandbox. */
  files?: { directory: string; berthTransfer: "inline" | "uploaded beforehand" | "uploaded in the timed part" };
  /** Provides `TOOLCHAIN` from a prebuilt image, or from a reusable image whose build is timed. */
  toolchain?: "prebuilt" | "first build";
  /** Whether a peer fetches the repository in its prebuilt image, as Berth always does. */
  fetch?: boolean;
  pool?: boolean;
  /** The first command in the sandbox. The measurement ends when its output arrives. */
  first: CommandCheck;
  /** A slower, complete check of the setup. It runs only in the warm-up iteration. */
  fullCheck?: CommandCheck;
}

export interface Sandbox {
  /** Runs `command` and returns its trimmed output. Throws if the exit code is not 0. */
  run(command: string): Promise<string>;
  remove(): Promise<unknown>;
}

export interface SandboxLauncher {
  /** Starts a sandbox and runs its setup. This is timed, together with the first command. */
  start(): Promise<Sandbox>;
  /** Waits for background work, such as refilling a pool, to finish. */
  waitUntilIdle?(): Promise<unknown>;
}

/** Performs a peer's untimed preparation. `directory` is an empty directory for its exclusive use. */
export type PeerLauncherFactory = (workload: Workload, directory: string) => Promise<SandboxLauncher>;

export const FILES_DIRECTORY = "/opt";

export const TOOLCHAIN = { package: "lab-hello", url: "http://git.lab.test/public.git", path: "/workspace/public" };

/** The commands that Berth runs for `TOOLCHAIN`, without its additional checks. */
export const TOOLCHAIN_COMMANDS = [
  `apt-get -q update && DEBIAN_FRONTEND=noninteractive apt-get -q install -y --no-install-recommends ${TOOLCHAIN.package}`,
  `npm install --global --no-audit --no-fund ${TOOLCHAIN.package}`,
  `PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir --progress-bar off ${TOOLCHAIN.package}`,
  `git clone ${TOOLCHAIN.url} ${TOOLCHAIN.path}`,
];

/** Extra /etc/hosts entries, because the engine's DNS does not resolve the test hosts. */
export const TEST_HOSTS = ["apt", "npm", "pip", "git"].map((site) => ({
  host: `${site}.lab.test`,
  ipAddress: LAB.hostAddress,
}));

/** Returns the commands that a peer runs in each new sandbox. */
export const listPeerSteps = ({ fetch, steps }: Workload) => [
  ...(fetch ? [`cd ${TOOLCHAIN.path} && git fetch -q && git reset -q --hard FETCH_HEAD`] : []),
  ...steps,
];

export const buildBashArgs = (command: string) => ["bash", "-c", command];

/** Returns `directory` as a tar stream. It is piped immediately, because Node.js discards the unread output of an exited child. */
export const createTarStream = (directory: string): Readable =>
  spawn("tar", ["-c", "-b", "128", "-C", directory, "."], { stdio: ["ignore", "pipe", "inherit"] }).stdout.pipe(
    new PassThrough(),
  );
