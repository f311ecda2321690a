/** The images, test hosts and engines that `scripts/lab` provides. */
import { runOrThrow } from "./processes.ts";

const readVariable = (name: string) => process.env[name] ?? "";

/** The variables that `scripts/lab env` exports. A string is empty outside the lab. */
export const LAB = {
  image: readVariable("BERTH_DEFAULT_IMAGE"),
  userImage: readVariable("LAB_USER_IMAGE"),
  busyboxImage: readVariable("LAB_BUSYBOX_IMAGE"),
  toolchainImage: readVariable("LAB_TOOLCHAIN_IMAGE"),
  hostAddress: readVariable("LAB_HOST_ADDRESS"),
  forbiddenAddress: readVariable("LAB_FORBIDDEN_ADDRESS"),
  caFile: readVariable("LAB_CA_FILE"),
  gitToken: readVariable("LAB_GIT_TOKEN"),
  /** True on the lab's isolated engine. Only then can a test create a `DedicatedEngine`. */
  isIsolated: readVariable("LAB_SEALED") === "1",
};

/** Runs `scripts/lab engine` for an extra isolated engine with the busybox and gateway images. `up` returns its `DOCKER_HOST`. */
export const controlLabEngine = (action: "up" | "stop" | "down", name: string, ...flags: string[]) =>
  runOrThrow("scripts/lab", ["engine", action, name, ...flags]);
