/** Runs a workload with `devcontainer up`. The first command uses the Docker API, because `devcontainer exec` would start Node.js again. */
import { randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { LAB } from "../../test/support/lab.ts";
import { runOrThrow } from "../../test/support/processes.ts";
import { docker, execInContainer, PEER_FILTER } from "../docker.ts";
import {
  buildBashArgs,
  FILES_DIRECTORY,
  listPeerSteps,
  type PeerLauncherFactory,
  TEST_HOSTS,
  TOOLCHAIN_COMMANDS,
  type Workload,
} from "../workload.ts";
import { preparePeerImage } from "./dockerode.ts";

const PROGRAM = resolve("bench/node_modules/@devcontainers/cli/devcontainer.js");
const ADD_HOSTS = TEST_HOSTS.map(({ host, ipAddress }) => `--add-host=${host}:${ipAddress}`);

/** Chains the steps in one command, since a hook is one command. They share one exec, one log and one exit code. */
function buildPostCreateCommand(workload: Workload): string[] | undefined {
  const steps = [...(workload.files ? [`cp -r /source/. ${FILES_DIRECTORY}`] : []), ...listPeerSteps(workload)];
  return steps.length > 0 ? ["sh", "-c", 'for step; do bash -c "$step" || exit; done', "sh", ...steps] : undefined;
}

export const devcontainer: PeerLauncherFactory = async (workload, directory) => {
  const builds = workload.toolchain === "first build";
  const config = {
    ...(builds
      ? { build: { dockerfile: "Dockerfile", options: ADD_HOSTS } }
      : { image: await preparePeerImage(workload) }),
    runArgs: ADD_HOSTS,
    mounts: workload.files ? [`type=bind,source=${workload.files.directory},target=/source,readonly`] : [],
    postCreateCommand: buildPostCreateCommand(workload),
    userEnvProbe: "none",
    updateRemoteUserUID: false,
  };
  const configDir = join(directory, ".devcontainer");
  mkdirSync(configDir);
  writeFileSync(join(configDir, "devcontainer.json"), JSON.stringify(config));
  writeFileSync(join(configDir, "Dockerfile"), `FROM ${LAB.image}\nRUN ${TOOLCHAIN_COMMANDS.join(" && ")}\n`);
  const up = [PROGRAM, "up", "--workspace-folder", directory, "--user-data-folder", join(directory, "data")];
  const flags = ["--mount-workspace-git-root=false", "--gpu-availability=none", "--no-lockfile", "--build-no-cache"];
  return {
    async start() {
      // A unique label prevents `devcontainer up` from reusing a container.
      const labels = ["--id-label", PEER_FILTER, "--id-label", `berth.bench-start=${randomUUID()}`];
      const { containerId } = JSON.parse(await runOrThrow(process.execPath, [...up, ...flags, ...labels]));
      return {
        run: (command) => execInContainer(containerId, buildBashArgs(command)),
        async remove() {
          const container = docker.getContainer(containerId);
          const { Image } = await container.inspect();
          await container.remove({ force: true });
          if (builds) await docker.getImage(Image).remove({ force: true });
        },
      };
    },
  };
};
