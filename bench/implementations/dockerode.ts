/** Runs a workload with plain dockerode calls, with no persistence or crash recovery. */
import { LAB } from "../../test/support/lab.ts";
import { docker, execInContainer, PEER_LABELS } from "../docker.ts";
import {
  buildBashArgs,
  createTarStream,
  FILES_DIRECTORY,
  listPeerSteps,
  type PeerLauncherFactory,
  TEST_HOSTS,
  TOOLCHAIN_COMMANDS,
  type Workload,
} from "../workload.ts";

async function startContainer(Image: string) {
  const ExtraHosts = TEST_HOSTS.map(({ host, ipAddress }) => `${host}:${ipAddress}`);
  const container = await docker.createContainer({
    Image,
    Cmd: ["sleep", "infinity"],
    Labels: PEER_LABELS,
    HostConfig: { ExtraHosts },
  });
  await container.start();
  return container;
}

/** Builds the image with one container and one commit. `docker build` would start a container for each line. */
async function buildToolchainImage() {
  const builder = await startContainer(LAB.image);
  for (const command of TOOLCHAIN_COMMANDS) await execInContainer(builder.id, buildBashArgs(command));
  return { builder, image: (await builder.commit()).Id as string };
}

/** Returns the name of the image that a peer starts from, and builds it if the workload has a prebuilt toolchain. */
export async function preparePeerImage({ toolchain }: Workload): Promise<string> {
  if (toolchain !== "prebuilt") return LAB.image;
  const { builder, image } = await buildToolchainImage();
  await builder.remove({ force: true });
  // Without a tag, testcontainers would try to pull the image.
  const repo = `berth-bench-${builder.id.slice(0, 12)}`;
  await docker.getImage(image).tag({ repo, tag: "1" });
  return `${repo}:1`;
}

export const dockerode: PeerLauncherFactory = async (workload) => {
  const image = await preparePeerImage(workload);
  return {
    async start() {
      const built = workload.toolchain === "first build" ? await buildToolchainImage() : undefined;
      const container = await startContainer(built?.image ?? image);
      if (workload.files)
        await container.putArchive(createTarStream(workload.files.directory), { path: FILES_DIRECTORY });
      const run = (command: string) => execInContainer(container.id, buildBashArgs(command));
      for (const step of listPeerSteps(workload)) await run(step);
      return {
        run,
        async remove() {
          await Promise.all([container.remove({ force: true }), built?.builder.remove({ force: true })]);
          if (built) await docker.getImage(built.image).remove();
        },
      };
    },
  };
};
