import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { stringify } from "yaml";
import { Daemon } from "./daemon.ts";
import { findFreePort } from "./ports.ts";
import { runOrThrow, runProcess } from "./processes.ts";

const SSHD_PATH = ["/usr/sbin", ...(process.env.PATH ?? "").split(":")]
  .map((directory) => join(directory, "sshd"))
  .find(existsSync);

/** True if this machine can run an `SshServer`. The lab installs sshd. */
export const IS_SSH_SERVER_AVAILABLE = process.platform === "linux" && SSHD_PATH !== undefined;

/** The type of each generated key, by file name. `host` and `ecdsa` are host keys, and the server does not know `other`. */
const KEY_TYPES = { user: "ed25519", host: "ed25519", ecdsa: "ecdsa", other: "ed25519" };

/** An OpenSSH server on 127.0.0.1, with generated keys and sshd's default connection limits. */
export class SshServer {
  readonly #rootDir: string;
  readonly #port: number;
  readonly #daemon: Daemon;

  private constructor(rootDir: string, port: number, daemon: Daemon) {
    this.#rootDir = rootDir;
    this.#port = port;
    this.#daemon = daemon;
  }

  /** Starts a server. `extraConfigLines` are added to its `sshd_config`. */
  static async start(...extraConfigLines: string[]): Promise<SshServer> {
    if (!SSHD_PATH) throw new Error("sshd is neither in /usr/sbin nor on PATH");
    const rootDir = realpathSync(mkdtempSync(join(tmpdir(), "berth-sshd-")));
    const port = await findFreePort();
    for (const [name, type] of Object.entries(KEY_TYPES))
      await runOrThrow("ssh-keygen", ["-q", "-N", "", "-t", type, "-f", join(rootDir, name)]);
    const configLines = [
      ...extraConfigLines,
      `ListenAddress 127.0.0.1:${port}`,
      `HostKey ${rootDir}/host`,
      `HostKey ${rootDir}/ecdsa`,
      `AuthorizedKeysFile ${rootDir}/user.pub`,
      "AuthenticationMethods publickey",
      "StrictModes no",
      "PidFile none",
      // These two prevent the account's start-up files from running.
      "PermitUserRC no",
      `SetEnv HOME=${rootDir}`,
    ];
    const configPath = join(rootDir, "config");
    writeFileSync(configPath, `${configLines.join("\n")}\n`);
    // As root, sshd requires this privilege separation directory, which only the system service creates.
    if (userInfo().uid === 0) mkdirSync("/run/sshd", { recursive: true, mode: 0o755 });
    const argv = [SSHD_PATH, "-D", "-e", "-f", configPath];
    const daemon = await new Daemon(argv, {}, (output) => output.includes("Server listening")).start();
    return new SshServer(rootDir, port, daemon);
  }

  /** Kills this server's per-connection processes, to simulate a network failure. */
  async killConnections(): Promise<void> {
    const listChildPids = async (parentPids: string[]) =>
      (await runProcess("pgrep", ["-x", "sshd(-session)?", "-P", parentPids.join()])).stdout.match(/\d+/g) ?? [];
    const monitorPids = await listChildPids([`${this.#daemon.pid}`]);
    if (monitorPids.length === 0) throw new Error(`sshd on port ${this.#port} has no connections`);
    await runProcess("kill", ["-9", ...monitorPids, ...(await listChildPids(monitorPids))]);
  }

  readPublicKey(name: keyof typeof KEY_TYPES): string {
    return readFileSync(join(this.#rootDir, `${name}.pub`), "utf8");
  }

  /** Writes a `BERTH_SSH_HOSTS` file that lists this server as `box`, and returns its path. */
  writeHostsFile(fieldOverrides: object = {}): string {
    const path = join(mkdtempSync(join(this.#rootDir, "hosts-")), "hosts.yaml");
    const host = {
      name: "box",
      tenant: "default",
      address: "127.0.0.1",
      port: this.#port,
      user: userInfo().username,
      private_key_file: "../user",
      host_key: this.readPublicKey("host"),
      root: join(this.#rootDir, "sandboxes"),
      ...fieldOverrides,
    };
    writeFileSync(path, stringify([host]));
    return path;
  }

  async destroy(): Promise<void> {
    await this.#daemon.stop();
    rmSync(this.#rootDir, { recursive: true, force: true });
  }
}
