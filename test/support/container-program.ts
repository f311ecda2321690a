import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { createInterface } from "node:readline";
import { build } from "esbuild";
import { runDocker } from "./docker.ts";
import type { EnvOverrides } from "./processes.ts";
import type { RpcMethods } from "./programs/rpc.ts";

/** An image with Node.js and `ip` that every lab engine has. */
export const TOOLS_IMAGE = process.env.BERTH_GATEWAY_IMAGE ?? "";

/**
 * Runs a program from `test/support/programs/` in its own container, and calls its methods. Calls go over stdin and
 * stdout, because the networks of an isolated engine are unreachable from the test process.
 */
export class ContainerProgram<Methods extends RpcMethods> {
  readonly containerName = `berth-test-${randomBytes(6).toString("hex")}`;
  /** The container's IP address on the engine's default bridge. */
  address = "";
  readonly #child: ChildProcessWithoutNullStreams;
  /** The `resolve` function of each call, indexed by request ID. */
  readonly #resolvers: ((result: never) => void)[] = [];
  /** Resolves with the program's stderr when it exits. */
  readonly #exited: Promise<string>;

  private constructor(source: string, flags: string[], env: EnvOverrides) {
    const args = ["run", "-i", "--rm", "--name", this.containerName, ...flags, TOOLS_IMAGE, "node", "-e", source];
    this.#child = spawn("docker", args, { env: { ...process.env, ...env } });
    let stderr = "";
    this.#child.stderr.on("data", (chunk) => (stderr += chunk));
    this.#child.stdin.on("error", () => {});
    this.#exited = new Promise((resolve) => this.#child.on("close", () => resolve(stderr)));
    createInterface({ input: this.#child.stdout }).on("line", (line) => {
      const { id, result } = JSON.parse(line);
      this.#resolvers[id]?.(result as never);
    });
  }

  /** Bundles and starts `programs/${name}.ts`. `flags` are passed to `docker run`. */
  static async start<Methods extends RpcMethods>(
    name: string,
    flags: string[] = [],
    env: EnvOverrides = {},
  ): Promise<ContainerProgram<Methods>> {
    const { outputFiles } = await build({
      entryPoints: [`test/support/programs/${name}.ts`],
      bundle: true,
      platform: "node",
      target: "node26",
      write: false,
    });
    const program = new ContainerProgram<Methods>(outputFiles[0]?.text ?? "", flags, env);
    // A program also responds to a method that it does not define, so this waits until the container runs.
    await program.#sendRequest("ping", []);
    const format = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
    program.address = await runDocker(["inspect", "--format", format, program.containerName], env);
    return program;
  }

  /** Calls one of the program's methods. The arguments and the result must be JSON values. */
  call<Name extends keyof Methods & string>(
    method: Name,
    ...args: Parameters<Methods[Name]>
  ): Promise<Awaited<ReturnType<Methods[Name]>>> {
    return this.#sendRequest(method, args);
  }

  async stop(): Promise<void> {
    this.#child.stdin.end();
    await this.#exited;
  }

  #sendRequest(method: string, args: unknown[]): Promise<never> {
    const { promise, resolve, reject } = Promise.withResolvers<never>();
    const id = this.#resolvers.push(resolve) - 1;
    this.#child.stdin.write(`${JSON.stringify({ id, method, args })}\n`);
    this.#exited.then(
      (stderr) => reject(new Error(`${this.containerName} exited during ${method}: ${stderr}`)),
      reject,
    );
    return promise;
  }
}
