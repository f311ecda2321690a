import { SandboxLostError } from "../../core/errors.ts";
import { ROOT_USER } from "../../core/exec/context.ts";
import { type ContainerInstance, detectSandboxLoss, type SandboxProvider } from "../provider.ts";
import { SandboxShell } from "./sandbox-shell.ts";

/** Identifies one start of a sandbox's container. */
export interface SandboxTarget extends ContainerInstance {
  sandboxId: string;
}

/** Caches a worker's open shells, one for each sandbox and user. A shell is opened on first use and after it closes. */
export class SandboxShellPool {
  readonly #provider: SandboxProvider;
  readonly #shellsBySandboxId = new Map<string, Map<string, Promise<SandboxShell>>>();

  constructor(provider: SandboxProvider) {
    this.#provider = provider;
  }

  /** Returns an open shell for `user`. Throws `SandboxLostError` if the container has stopped or was restarted. */
  async get(target: SandboxTarget, user: string): Promise<SandboxShell> {
    const shells = this.#shellsBySandboxId.getOrInsertComputed(target.sandboxId, () => new Map());
    const key = `${target.startedAt} ${user}`;
    const cached = shells.get(key);
    const shell = await cached?.catch(() => undefined);
    if (shell && !shell.isClosed) return shell;
    // A concurrent call may have replaced the entry during the `await`.
    if (shells.get(key) !== cached) return this.get(target, user);
    const shellPromise = this.#openShell(target, user);
    shells.set(key, shellPromise);
    return shellPromise;
  }

  /** Throws `SandboxLostError` unless the container instance that `target` identifies is still running. */
  async assertAlive({ sandboxId, startedAt }: SandboxTarget): Promise<void> {
    const lossCode = detectSandboxLoss(await this.#provider.inspect(sandboxId), startedAt);
    if (lossCode) throw new SandboxLostError(lossCode);
  }

  /** Closes the shells whose user's IDs or groups may have changed. Call it after a command has run as root. */
  async closeStaleShells(sandboxId: string): Promise<void> {
    for (const shellPromise of this.#shellsBySandboxId.get(sandboxId)?.values() ?? []) {
      await shellPromise.then(async (shell) => (await shell.isAccountStale()) && shell.close()).catch(() => {});
    }
  }

  listSandboxIds(): string[] {
    return [...this.#shellsBySandboxId.keys()];
  }

  /** Closes all of a sandbox's shells, and removes them from the pool. */
  close(sandboxId: string): void {
    for (const shellPromise of this.#shellsBySandboxId.get(sandboxId)?.values() ?? []) {
      shellPromise.then((shell) => shell.close()).catch(() => {});
    }
    this.#shellsBySandboxId.delete(sandboxId);
  }

  async #openShell(target: SandboxTarget, user: string): Promise<SandboxShell> {
    const provider = this.#provider;
    const { containerId } = target;
    let shell: SandboxShell | undefined;
    try {
      shell = await SandboxShell.open(
        user,
        provider.spawn.bind(provider, containerId, user),
        provider.resolvePath.bind(provider, containerId),
        user === ROOT_USER ? provider.takeInitialShell?.(containerId) : undefined,
      );
      // A channel closes when its container stops, so one opened before this check belongs to the expected instance.
      await this.assertAlive(target);
      return shell;
    } catch (error) {
      if (shell) shell.close();
      else await this.assertAlive(target);
      throw error;
    }
  }
}
