/** Builds Berth's two images on the engine that the `docker` command uses. */
import { readFileSync } from "node:fs";
import { mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { installDebianPackages, isRootOnDebian } from "./debian.ts";
import { hashFiles } from "./hash.ts";
import { logProgress, SetupError } from "./messages.ts";
import { PACKAGE_ROOT } from "./paths.ts";
import { runSubprocess, tryRunSubprocess } from "./subprocess.ts";

/** The image `berth-NAME:1` has the packages that `deploy/images/NAME.packages` lists. */
export const PRODUCT_IMAGE_NAMES = ["sandbox", "gateway"] as const;
export type ProductImageName = (typeof PRODUCT_IMAGE_NAMES)[number];

/** `registry` builds the Dockerfile on a base image. `debian` runs mmdebstrap, and needs no image registry. */
export const IMAGE_SOURCES = ["registry", "debian"] as const;
export type ImageSource = (typeof IMAGE_SOURCES)[number];

/** Holds the hash of the files that an image was built from. */
const RECIPE_LABEL = "berth.recipe";
const RECIPE_DIRECTORY = "deploy/images";
/** Holds only the running Node.js installation. */
const LOCAL_NODE_IMAGE = "berth-node:1";

const getRecipePath = (fileName: string) => join(PACKAGE_ROOT, RECIPE_DIRECTORY, fileName);

const formatImageTag = (name: ProductImageName) => `berth-${name}:1`;

function hashRecipe(name: ProductImageName): string {
  const fileNames = ["Dockerfile", "bootstrap", "link-npm", "pack-node", `${name}.packages`];
  return hashFiles(fileNames.map((fileName) => `${RECIPE_DIRECTORY}/${fileName}`));
}

function readDockerfileDefault(argumentName: string): string {
  const dockerfile = readFileSync(getRecipePath("Dockerfile"), "utf8");
  const value = new RegExp(`^ARG ${argumentName}=(.+)$`, "m").exec(dockerfile)?.[1];
  if (!value) throw new Error(`${RECIPE_DIRECTORY}/Dockerfile has no default for ARG ${argumentName}`);
  return value;
}

export const getBaseImage = (): string => process.env.BERTH_BASE_IMAGE || readDockerfileDefault("BASE_IMAGE");

async function isImageCurrent(name: ProductImageName): Promise<boolean> {
  const format = `{{index .Config.Labels "${RECIPE_LABEL}"}}`;
  const label = await tryRunSubprocess("docker", ["image", "inspect", "--format", format, formatImageTag(name)]);
  return label === hashRecipe(name);
}

/** Pulls `image` unless the engine has it. Returns false if the pull fails. */
async function tryPullImage(image: string): Promise<boolean> {
  if ((await tryRunSubprocess("docker", ["image", "inspect", image])) !== undefined) return true;
  logProgress(`Pulling ${image}`);
  return (await tryRunSubprocess("docker", ["pull", image])) !== undefined;
}

/** Returns `registry` if the engine has or can pull the base image, and otherwise `debian`, which needs root on Debian. */
export async function selectImageSource(): Promise<ImageSource> {
  const baseImage = getBaseImage();
  if (await tryPullImage(baseImage)) return "registry";
  if (!isRootOnDebian()) {
    throw new SetupError(
      `Docker cannot pull ${baseImage}: give it access to an image registry, or name a Debian image that it has in BERTH_BASE_IMAGE.`,
    );
  }
  logProgress(`${baseImage} cannot be pulled, so the images are built from Debian packages`);
  return "debian";
}

/**
 * Returns the image that the Dockerfile copies Node.js from: the official one, or else an import of the running
 * installation, so that `BERTH_BASE_IMAGE` is sufficient on an engine without a registry.
 */
async function ensureNodeImage(): Promise<string> {
  const officialImage = readDockerfileDefault("NODE_IMAGE");
  if (await tryPullImage(officialImage)) return officialImage;
  if (process.platform !== "linux") {
    throw new SetupError(
      `Docker cannot pull ${officialImage}: give it access to an image registry, or load that image.`,
    );
  }
  logProgress(`${officialImage} cannot be pulled, so Node.js is copied from ${process.execPath}`);
  await using directory = await mkdtempDisposable(join(tmpdir(), "berth-node-"));
  const archivePath = join(directory.path, "node.tar");
  await runSubprocess("bash", [getRecipePath("pack-node"), process.execPath, archivePath]);
  await runSubprocess("docker", ["import", archivePath, LOCAL_NODE_IMAGE]);
  return LOCAL_NODE_IMAGE;
}

type ImageBuilder = (name: ProductImageName, label: string) => Promise<unknown>;

/** For each source: obtains what its builds share, and returns the function that builds one image. */
const BUILDER_FACTORIES: Record<ImageSource, () => Promise<ImageBuilder>> = {
  async registry() {
    const sharedArguments = [`BASE_IMAGE=${getBaseImage()}`, `NODE_IMAGE=${await ensureNodeImage()}`];
    return (name, label) =>
      runSubprocess("docker", [
        ...["build", "--force-rm", "--tag", formatImageTag(name), "--label", label],
        ...[...sharedArguments, `PACKAGES=${name}.packages`].flatMap((argument) => ["--build-arg", argument]),
        join(PACKAGE_ROOT, RECIPE_DIRECTORY),
      ]);
  },
  async debian() {
    await installDebianPackages(["mmdebstrap"]);
    return (name, label) =>
      runSubprocess("bash", [
        ...[getRecipePath("bootstrap"), "--node", process.execPath],
        ...[getRecipePath(`${name}.packages`), formatImageTag(name), "--change", `LABEL ${label}`],
      ]);
  },
};

/**
 * Builds, concurrently, each of the images `names` that is missing or whose recipe has changed.
 * Without `source`, one is selected only if an image has to be built.
 */
export async function ensureProductImages(
  names: readonly ProductImageName[] = PRODUCT_IMAGE_NAMES,
  source?: ImageSource,
): Promise<void> {
  const isCurrent = await Promise.all(names.map(isImageCurrent));
  const staleNames = names.filter((_name, index) => !isCurrent[index]);
  if (staleNames.length === 0) return;
  const buildImage = await BUILDER_FACTORIES[source ?? (await selectImageSource())]();
  await Promise.all(
    staleNames.map(async (name) => {
      const startedAtMs = performance.now();
      logProgress(`Building ${formatImageTag(name)}`);
      await buildImage(name, `${RECIPE_LABEL}=${hashRecipe(name)}`);
      logProgress(`Built ${formatImageTag(name)} in ${Math.round((performance.now() - startedAtMs) / 1000)} s`);
    }),
  );
}
