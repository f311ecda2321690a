/** How a devcontainer.json is found, validated and converted to a session request. */
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { DevContainerFile } from "../../../cli/devcontainer/devcontainer-file.ts";
import { findDevContainerFile, getProjectDirectory } from "../../../cli/devcontainer/find.ts";
import { buildHookScript } from "../../../cli/devcontainer/hooks.ts";
import { devContainerSchema } from "../../../cli/devcontainer/schema.ts";
import { type DevContainerImage, mapDevContainer } from "../../../cli/devcontainer/session-request.ts";
import type { LocalMachine } from "../../../cli/devcontainer/variables.ts";
import { applyImageSettings, type ImageSetting, parseInstructions } from "../../../core/config/dockerfile.ts";
import { validateInput } from "../../../core/validation/validate.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";
import { createFile, createFileTree } from "../../support/file-tree.ts";
import { createTemporaryDirectory } from "./temporary-directory.ts";

const SECRET = "made-up-token";
const SPECIAL_TOKENS = ["a", " ", "'", '"', "\\", "$a", "`", "\n", "#", "é", "*", "&", ";"];
const LOCAL_MACHINE: LocalMachine = {
  env: { TOKEN: SECRET },
  directory: "/home/me/shop",
  directoryName: "shop",
  devContainerId: "id",
};

const temporaryDirectory = createTemporaryDirectory();

const formatVariable = (expression: string) => `\${${expression}}`;

const buildLabeledImage = (label: object) => ({ devcontainer_metadata: JSON.stringify(label) });

/** Maps `file`, and flattens the result. `plainEnv` is the variables that its `ENV` instructions set. */
function mapFile(file: object, image: Partial<DevContainerImage> = {}) {
  const { body, projectPath, notes } = mapDevContainer(
    validateInput(devContainerSchema, { image: "base", ...file }),
    { user: "", env: {}, devcontainer_metadata: null, ...image },
    LOCAL_MACHINE,
    "",
  );
  const settings = parseInstructions(body.config.dockerfile_commands.join("\n")) as ImageSetting[];
  const plainEnv = applyImageSettings({ env: {}, user: "", workdir: "/" }, settings).env;
  return { ...body, ...body.config, projectPath, notes, plainEnv };
}

describe.each([".devcontainer/devcontainer.json", ".devcontainer.json", ".devcontainer/py/devcontainer.json"])(
  "%s",
  (name) => {
    const root = createFileTree(temporaryDirectory, { [name]: "{}" });

    test("is found from the project directory", () => {
      expect(findDevContainerFile(root)).toBe(join(root, name));
    });

    test("resolves to the project directory", () => {
      expect(getProjectDirectory(join(root, name))).toBe(root);
    });
  },
);

describe("findDevContainerFile", () => {
  test("rejects a directory with several dev containers", () => {
    const files = { ".devcontainer/a/devcontainer.json": "{}", ".devcontainer/b/devcontainer.json": "{}" };
    expect(() => findDevContainerFile(createFileTree(temporaryDirectory, files))).toThrow(
      /several.*a\/devcontainer.json.*b\/devcontainer.json/,
    );
  });

  test("rejects a directory without a dev container", () => {
    expect(() => findDevContainerFile(createFileTree(temporaryDirectory))).toThrow("has neither");
  });
});

test("a hook in array form passes its arguments verbatim, also inside an object", async () => {
  const argsArbitrary = fc.array(buildTextArbitrary(SPECIAL_TOKENS), { minLength: 1 });
  const property = fc.property(argsArbitrary, fc.boolean(), (args, isInObject) => {
    const command = ["printf", "%s\\0", ...args];
    const script = buildHookScript(isInObject ? { [args.join("")]: command } : command, String);
    expect(spawnSync("sh", ["-ec", script], { encoding: "utf8" }).stdout).toBe(`${args.join("\0")}\0`);
  });
  await fc.assert(property, { numRuns: 40 });
});

describe("containerEnv and remoteEnv", () => {
  test("preserve special characters in a value", async () => {
    const property = fc.property(buildTextArbitrary(SPECIAL_TOKENS), (value) => {
      const { plainEnv, env } = mapFile({ containerEnv: { A: value } });
      expect({ ...plainEnv, ...env }).toEqual({ A: value });
    });
    await fc.assert(property);
  });

  test.each([
    ["localWorkspaceFolderBasename", "shop"],
    ["containerWorkspaceFolder", "/workspaces/shop"],
    ["localEnv:ABSENT:http://a:1", "http://a:1"],
    ["env:toString", ""],
    ["HOME", formatVariable("HOME")],
  ])("expand the variable %s to %j", (expression, expectedValue) => {
    expect(mapFile({ containerEnv: { A: formatVariable(expression) } }).plainEnv).toEqual({ A: expectedValue });
  });

  test("do not expand a substituted value again", () => {
    const reference = formatVariable("localEnv:TOKEN");
    const file = { containerEnv: { KEY: reference }, remoteEnv: { A: formatVariable("containerEnv:FROM_IMAGE") } };
    expect(mapFile(file, { env: { FROM_IMAGE: reference } }).plainEnv).toEqual({ A: reference });
  });

  test("set an image's variable to an empty string for null", () => {
    expect(mapFile({ remoteEnv: { A: null } }, { env: { A: "image" } }).plainEnv).toEqual({ A: "" });
  });

  test("make only the values from the local environment confidential", () => {
    const { plainEnv, env } = mapFile({
      containerEnv: { PLAIN: "plain", KEY: formatVariable("localEnv:TOKEN") },
      remoteEnv: { COPY: formatVariable("containerEnv:KEY") },
    });
    expect({ plainEnv, env }).toEqual({ plainEnv: { PLAIN: "plain" }, env: { KEY: SECRET, COPY: SECRET } });
  });
});

describe("a local variable in an image's label", () => {
  const image = buildLabeledImage({
    containerEnv: { KEY: formatVariable("localEnv:TOKEN:none") },
    onCreateCommand: `echo ${formatVariable("env:TOKEN")}`,
  });

  test("is treated as unset if the file does not reference it", () => {
    const mapped = mapFile({}, image);
    expect(mapped).toMatchObject({ plainEnv: { KEY: "none" }, notes: [expect.stringContaining("variables TOKEN;")] });
    expect(JSON.stringify(mapped)).not.toContain(SECRET);
  });

  test("is expanded if the file also references it", () => {
    const mapped = mapFile({ postStartCommand: ["echo", formatVariable("env:TOKEN")] }, image);
    expect(mapped).toMatchObject({ env: { KEY: SECRET }, notes: [] });
  });
});

describe("an image's label", () => {
  test("has its remoteUser overridden by the file's", () => {
    expect(mapFile({ remoteUser: "me" }, buildLabeledImage({ remoteUser: "node" })).user).toBe("me");
  });

  test("has its forwardPorts merged with the file's", () => {
    const { metadata } = mapFile({ forwardPorts: ["localhost:3000", 80] }, buildLabeledImage({ forwardPorts: [80] }));
    expect(metadata).toEqual({ forward_ports: "80 3000" });
  });

  test("has its hostRequirements merged with the file's, and never lowers a limit", () => {
    const image = buildLabeledImage({ hostRequirements: { cpus: 8, memory: "1gb" } });
    const { limits } = mapFile({ hostRequirements: { cpus: 4, storage: "32gb" } }, image);
    expect(limits).toEqual({ cpus: 8, memory: undefined, disk: 32 * 2 ** 30 });
  });

  test("produces a note for an unsupported property", () => {
    const { notes } = mapFile({}, buildLabeledImage({ capAdd: ["SYS_PTRACE"] }));
    expect(notes).toEqual([expect.stringContaining("capAdd")]);
  });

  test("is rejected if it is not JSON", () => {
    expect(() => mapFile({}, { devcontainer_metadata: "[{" })).toThrow(
      "image: has an invalid devcontainer.metadata label",
    );
  });
});

test("workspaceMount sets the project's path independently of workspaceFolder", () => {
  const workspaceMount = `source=${formatVariable("localWorkspaceFolder")},target=/src,type=bind`;
  expect(mapFile({ workspaceMount, workspaceFolder: "/src/app" })).toMatchObject({
    projectPath: "/src",
    cwd: "/src/app",
  });
});

test.each([
  ["features", { "ghcr.io/devcontainers/features/go:1": {} }, "is not supported"],
  ["build", { dockerfile: "Dockerfile" }, "does not build Dockerfiles"],
  ["dockerComposeFile", "compose.yml", "Compose"],
  ["initializeCommand", "make", "on this machine"],
  ["mounts", ["source=/a,target=/a,type=bind"], "is not supported"],
  ["runArgs", ["--privileged"], "is not allowed"],
  ["overrideCommand", false, "never runs. Start it in postAttachCommand"],
  ["workspaceMount", "source=/etc,target=/a", "must be a writable mount"],
  ["hostRequirements", { gpu: true }, "no GPU"],
  ["forwardPorts", ["db:5432"], "the container itself"],
  ["postCreateComand", "make", "did you mean postCreateCommand?"],
  ["postCreateCommand", { a: 1 }, "must be a string"],
  ["remoteUser", "two words", "must be a user name or UID"],
  ["remoteEnv", { PATH: "$PATH:/a" }, "containerEnv:PATH"],
  ["containerEnv", { A: formatVariable("containerEnv:B") }, "available only in remoteEnv"],
])("an invalid or unsupported %s is rejected with its line", (name, value, expectedMessage) => {
  const content = `{\n"image": "base", // a comment\n"${name}": ${JSON.stringify(value)},\n}`;
  const path = createFile(temporaryDirectory, ".devcontainer.json", content);
  const prepareRequest = () => new DevContainerFile(path, { git: true }).prepareRequest();
  expect(prepareRequest).toThrow(`${path}:3: ${name}`);
  expect(prepareRequest).toThrow(expectedMessage);
});
