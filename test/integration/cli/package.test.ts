/** The npm tarball, installed outside the checkout with only its production dependencies, and the manual's examples. */
import { existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Daemon } from "../../support/daemon.ts";
import { createFileTree } from "../../support/file-tree.ts";
import type { Installation } from "../../support/installation.ts";
import { findFreePort } from "../../support/ports.ts";
import { type EnvOverrides, runOrThrow, runProcess } from "../../support/processes.ts";
import { createDevInstallation, startDevCommand } from "./dev-installation.ts";
import { runManualPage } from "./manual-page.ts";

let berth: Installation;
let dev: Daemon;
let modulesDirectory: string;
let env: EnvOverrides;

/** Links `path` in the test's node_modules to the same path in the checkout's. */
function linkFromCheckout(path: string): void {
  mkdirSync(dirname(join(modulesDirectory, path)), { recursive: true });
  symlinkSync(resolve("node_modules", path), join(modulesDirectory, path));
}

/** Packs the checkout, and installs the tarball in `modulesDirectory` without using the network. */
async function installPackage(): Promise<void> {
  const packageDirectory = join(modulesDirectory, "berth");
  const tarball = await runOrThrow("npm", [
    "pack",
    "--ignore-scripts",
    "--silent",
    "--pack-destination",
    berth.rootDir,
  ]);
  mkdirSync(packageDirectory, { recursive: true });
  await runOrThrow("tar", ["-xzf", join(berth.rootDir, tarball), "-C", packageDirectory, "--strip-components=1"]);
  const { dependencies, bin } = JSON.parse(readFileSync(join(packageDirectory, "package.json"), "utf8"));
  for (const name of Object.keys(dependencies)) linkFromCheckout(name);
  mkdirSync(join(modulesDirectory, ".bin"));
  symlinkSync(join(packageDirectory, bin.berth), join(modulesDirectory, ".bin/berth"));
}

beforeAll(async () => {
  berth = await createDevInstallation({ BERTH_DEFAULT_IMAGE: "" });
  modulesDirectory = join(berth.rootDir, "node_modules");
  await installPackage();
  env = { ...berth.env, BERTH_URL: "", PATH: `${modulesDirectory}/.bin:${process.env.PATH}` };
  dev = await startDevCommand(["berth"], env);
});
afterAll(async () => {
  await dev.stop("SIGTERM");
  await berth.destroy();
});

async function expectDocumentedOutput(page: string, extraEnv: EnvOverrides = {}): Promise<void> {
  const directory = join(berth.rootDir, page);
  const { actualLines, expectedLines } = await runManualPage(`docs/${page}.md`, directory, { ...env, ...extraEnv });
  expect(expectedLines.length).toBeGreaterThan(2);
  expect(actualLines).toEqual(expect.arrayContaining(expectedLines));
}

test.concurrent.each(["getting-started", "devcontainers"])(
  "the examples of docs/%s.md print the documented output",
  (page) => expectDocumentedOutput(page),
);

test.concurrent("the examples of docs/client.md compile and print the documented output", () => {
  // The page tells its reader to install these.
  for (const path of ["typescript", "@types/node", ".bin/tsc"]) linkFromCheckout(path);
  return expectDocumentedOutput("client", { BERTH_URL: berth.url });
});

test.concurrent.each(["session", "environment"])("the package contains the JSON Schema of %s files", (kind) => {
  const schema = JSON.parse(readFileSync(join(modulesDirectory, `berth/dist/${kind}.schema.json`), "utf8"));
  expect(schema).toMatchObject({ title: `Berth ${kind} file`, properties: { config: expect.any(Object) } });
});

test.concurrent("berth setup installs the Temporal CLI where other commands find it", async () => {
  // Stubs, so that nothing is downloaded.
  const stubDirectory = createFileTree(berth.rootDir, {
    "curl*": "#!/bin/sh\nexit 1\n",
    "micromamba*":
      '#!/bin/sh\nmkdir -p "$4/bin"\nprintf "#!/bin/sh\\necho stub version" > "$4/bin/temporal"\nchmod +x "$4/bin/temporal"\n',
  });
  const pathWithoutTemporal = process.env.PATH.split(":").filter((path) => !existsSync(join(path, "temporal")));
  const setupEnv = {
    ...env,
    PATH: [stubDirectory, ...pathWithoutTemporal].join(":"),
    XDG_CACHE_HOME: stubDirectory,
    BERTH_PORT: String(await findFreePort()),
  };
  const runBerth = (command: string) =>
    runProcess(process.execPath, [join(modulesDirectory, ".bin/berth"), command], setupEnv);
  expect(await runBerth("setup")).toMatchObject({ code: 0, stderr: expect.stringContaining("Setup is complete") });
  expect((await runBerth("doctor")).stdout).toContain("✓ Temporal's CLI: stub version\n");
});
