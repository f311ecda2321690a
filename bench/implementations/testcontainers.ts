/** Runs a workload with testcontainers. The library is loaded in advance, and its reaper is disabled, to favour its time. */
import { randomUUID } from "node:crypto";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import type { Readable } from "node:stream";
import { LAB } from "../../test/support/lab.ts";
import { docker, PEER_LABELS } from "../docker.ts";
import {
  buildBashArgs,
  createTarStream,
  FILES_DIRECTORY,
  listPeerSteps,
  type PeerLauncherFactory,
  TEST_HOSTS,
  TOOLCHAIN_COMMANDS,
} from "../workload.ts";
import { preparePeerImage } from "./dockerode.ts";

/** The subset of testcontainers' API that is used here. The type check runs without the peers installed. */
interface Container {
  withCommand(command: string[]): this;
  withLabels(labels: Record<string, string>): this;
  withExtraHosts(hosts: typeof TEST_HOSTS): this;
  withCopyArchivesToContainer(archives: { tar: Readable; target: string }[]): this;
  start(): Promise<StartedContainer>;
}

interface StartedContainer {
  exec(command: string[]): Promise<{ output: string; exitCode: number }>;
  commit(options: { repo: string; tag: string; deleteOnExit: boolean }): Promise<string>;
  stop(): Promise<unknown>;
}

async function runInContainer(container: StartedContainer, command: string): Promise<string> {
  const { output, exitCode } = await container.exec(buildBashArgs(command));
  if (exitCode !== 0) throw new Error(`${command} exited with ${exitCode}: ${output}`);
  return output.trim();
}

export const testcontainers: PeerLauncherFactory = async (workload) => {
  process.env.TESTCONTAINERS_RYUK_DISABLED = "true";
  const library: { GenericContainer: new (image: string) => Container } = createRequire(resolve("bench/package.json"))(
    "testcontainers",
  );
  const configureContainer = (image: string) =>
    new library.GenericContainer(image)
      .withCommand(["sleep", "infinity"])
      .withLabels(PEER_LABELS)
      .withExtraHosts(TEST_HOSTS);

  async function buildToolchainImage() {
    const builder = await configureContainer(LAB.image).start();
    for (const command of TOOLCHAIN_COMMANDS) await runInContainer(builder, command);
    const repo = `berth-bench-${randomUUID()}`;
    await builder.commit({ repo, tag: "1", deleteOnExit: false });
    return { builder, image: `${repo}:1` };
  }

  const image = await preparePeerImage(workload);
  return {
    async start() {
      const built = workload.toolchain === "first build" ? await buildToolchainImage() : undefined;
      const container = await configureContainer(built?.image ?? image)
        .withCopyArchivesToContainer(
          workload.files ? [{ tar: createTarStream(workload.files.directory), target: FILES_DIRECTORY }] : [],
        )
        .start();
      for (const step of listPeerSteps(workload)) await runInContainer(container, step);
      return {
        run: (command) => runInContainer(container, command),
        async remove() {
          await Promise.all([container.stop(), built?.builder.stop()]);
          if (built) await docker.getImage(built.image).remove();
        },
      };
    },
  };
};
