import { randomInt } from "node:crypto";
import { existsSync } from "node:fs";
import type { Page } from "../../../core/schemas/responses/common.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { Installation } from "../../support/installation.ts";
import { IS_SSH_SERVER_AVAILABLE, SshServer } from "../../support/ssh-server.ts";
import { waitUntil } from "../../support/wait.ts";

export const IS_LINUX = process.platform === "linux";

/** The session config that selects each provider. */
const PROVIDER_CONFIGS = { docker: {}, ssh: { type: "ssh", host: "box" }, local: { type: "local" } };
type ProviderName = keyof typeof PROVIDER_CONFIGS;

/** Why this machine cannot test a provider, or "" if it can. The lab can test all of them. */
const SKIP_REASONS = {
  docker: "",
  ssh: IS_SSH_SERVER_AVAILABLE ? "" : "requires Linux and sshd",
  local: IS_LINUX ? "" : "requires Linux",
};

/** Calls `defineTests` in one `describe` block for each provider. A skipped block has the reason in its name. */
export function describeEachProvider(
  providers: ProviderName[],
  defineTests: (config: object, provider: ProviderName) => void,
): void {
  for (const provider of providers) {
    const skipReason = SKIP_REASONS[provider];
    const defineProviderTests = () => defineTests(PROVIDER_CONFIGS[provider], provider);
    if (skipReason) describe.skip(`on ${provider} (skipped: ${skipReason})`, defineProviderTests);
    else describe(`on ${provider}`, defineProviderTests);
  }
}

/** Builds a `sleep` command line that is unique on this machine, so that `pgrep` matches only the caller's processes. */
export const buildUniqueSleepCommand = () => `sleep 600.${randomInt(1e9)}`;

/** An installation with every provider that this machine supports, and the SSH server for its `ssh` provider. */
export class ProvidersFixture {
  readonly berth: Installation;
  readonly #sshServer: SshServer | undefined;

  private constructor(berth: Installation, sshServer: SshServer | undefined) {
    this.berth = berth;
    this.#sshServer = sshServer;
  }

  static async start(...sshdConfigLines: string[]): Promise<ProvidersFixture> {
    const sshServer = IS_SSH_SERVER_AVAILABLE ? await SshServer.start(...sshdConfigLines) : undefined;
    const berth = await Installation.start({
      BERTH_LOCAL_TENANT: IS_LINUX ? "default" : "",
      BERTH_SSH_HOSTS: sshServer?.writeHostsFile() ?? "",
    }).catch(async (error) => {
      await sshServer?.destroy();
      throw error;
    });
    return new ProvidersFixture(berth, sshServer);
  }

  get sshServer(): SshServer {
    if (!this.#sshServer) throw new Error(`The SSH server ${SKIP_REASONS.ssh}`);
    return this.#sshServer;
  }

  /** Deletes all sessions first, because nothing else would kill the processes of an `ssh` or `local` sandbox. */
  async destroy(): Promise<void> {
    try {
      const { data: sessions }: Page<Session> = await this.berth.call("GET", "sessions?limit=1000");
      await Promise.all(sessions.map(({ id }) => this.berth.request("DELETE", `sessions/${id}`)));
      // The ID of an `ssh` or `local` sandbox is the path of its directory.
      await waitUntil("every sandbox is removed", () => !sessions.some(({ sandbox }) => existsSync(`${sandbox?.id}`)));
    } finally {
      await this.berth.destroy();
      await this.#sshServer?.destroy();
    }
  }
}
