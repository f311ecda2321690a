/** How a session or environment file is parsed and validated without a server. */
import { globSync, readFileSync } from "node:fs";
import { basename, resolve } from "node:path";
import { parse } from "yaml";
import { z } from "zod";
import { validateFileCommand } from "../../../cli/commands/validate.ts";
import { buildSpecFileJsonSchema } from "../../../cli/spec/json-schema.ts";
import { prepareSpecRequest } from "../../../cli/spec/prepare-request.ts";
import { SpecFile } from "../../../cli/spec/spec-file.ts";
import { configSchema } from "../../../core/schemas/config.ts";
import { findClosestName } from "../../../core/validation/suggestions.ts";
import { fc } from "../../support/fast-check.ts";
import { createFile } from "../../support/file-tree.ts";
import { createTemporaryDirectory } from "./temporary-directory.ts";

const YAML_TEXT = `# A comment.
config:
  env: { PORT: 08080, VERSION: 1.10, DEBUG: true }
  user: 1000
  setup_commands:
    - &first
      name: first # another
      command: |
        cd /tmp
        pwd
    - <<: *first
      name: second
    - true
`;
const COMMAND = "cd /tmp\npwd\n";
const EXPECTED_VALUE = {
  config: {
    env: { PORT: "08080", VERSION: "1.10", DEBUG: "true" },
    user: "1000",
    setup_commands: [{ name: "first", command: COMMAND }, { name: "second", command: COMMAND }, "true"],
  },
};
const JSON_TEXT = JSON.stringify(EXPECTED_VALUE, null, "\t");

const temporaryDirectory = createTemporaryDirectory();

const writeSpecFile = (name: string, content: string | Buffer) => createFile(temporaryDirectory, name, content);
const prepareSessionFile = (path: string) => prepareSpecRequest(new SpecFile(path), "session", { git: true });
const addBomAndCrlf = (text: string) => `\uFEFF${text.replaceAll("\n", "\r\n")}`;

test.each([
  ["YAML with comments, anchors and unquoted numbers", "session.yaml", YAML_TEXT],
  ["YAML with a byte order mark and CRLF", "session.yml", addBomAndCrlf(YAML_TEXT)],
  ["YAML with document markers", "session.yaml", `---\n${YAML_TEXT}...\n`],
  [
    "YAML with an anchor under an x- key",
    "session.yaml",
    `x-env: &env { PORT: 08080, VERSION: 1.10 }\n${YAML_TEXT.replace("PORT: 08080, VERSION: 1.10", "<<: *env")}`,
  ],
  ["JSON with $schema", "session.json", JSON.stringify({ $schema: "./berth.schema.json", ...EXPECTED_VALUE })],
  ["JSON with tabs", "session.json", JSON_TEXT],
  [
    "JSON with comments, a trailing comma, a byte order mark and CRLF",
    "session.json",
    addBomAndCrlf(`// one\n${JSON_TEXT.replace(/\n}$/, ", /* two */\n}")}`),
  ],
])("parses %s", (_, name, content) => {
  expect(new SpecFile(writeSpecFile(name, content)).value).toEqual(EXPECTED_VALUE);
});

test.each([
  [
    "a field in camel case",
    "config:\n  setupCommands:\n    - a\n",
    ":2: config.setupCommands: is not a known field (did you mean setup_commands?)",
  ],
  [
    "a field that is one level too high",
    "config: {}\nimage: debian\n",
    ":2: image: is not a known field (did you mean config.image?)",
  ],
  ["an unknown field with no similar name", "config:\n  zebra: 1\n", /config.zebra: is not a known field$/],
  ["a misspelled type", "config:\n  networking:\n    type: limted\n", /:3: config.networking.type: .*mean limited/],
  ["a second invalid field", "config:\n  cwd: here\nttl_seconds: soon\n", ":3: ttl_seconds: must be of type number"],
  ["a duplicate key", "config: {}\nconfig: {}\n", ":2: Map keys must be unique"],
  ["a command that YAML parses as a map", "config:\n  setup_commands:\n    - echo note: done\n", /:3: .*quote/],
  [
    "a source that does not exist",
    "config: {}\nresources:\n  - { type: file, source: absent, mount_path: /a }\n",
    ":3: resources[0].source: ",
  ],
  [
    "a mount conflict after a directory that expands to several resources",
    `config: {}\nresources:\n  - { type: file, source: ${resolve("examples/ci-setup")}, mount_path: /a }\n  - { type: file, data: "", mount_path: /a/server.mjs }\n`,
    ":4: resources[1].mount_path: is also the mount_path of resources[0]",
  ],
  ["an alias within its anchor", "config: &a\n  env: *a\n", "inside its own anchor"],
  ["two documents", "config: {}\n---\nconfig: {}\n", ":2: a second YAML document starts here"],
  ["a Markdown fence", "```yaml\nconfig: {}\n```\n", ":1: has a Markdown fence"],
  ["a no-break space", "title: a\nconfig:\u00a0{}\nagent: b\n", ":2: has a no-break space"],
  ["a top-level list", "- a\n", ":1: must contain a map"],
  ["no content", "# nothing\n", ": is empty"],
  ["a Latin-1 encoding", Buffer.from("title: café\n", "latin1"), ": is not UTF-8"],
])("reports the location of %s", (_, content, expectedMessage) => {
  const path = writeSpecFile("session.yaml", content);
  expect(() => prepareSessionFile(path)).toThrow(path);
  expect(() => prepareSessionFile(path)).toThrow(expectedMessage);
});

test("reports a syntax error in a JSON file with the JSON parser's message", () => {
  const path = writeSpecFile("session.json", '{\n  "title": "a" // one\n  "config": {}\n}');
  expect(() => new SpecFile(path)).toThrow(`${path}:3: is not JSON: comma expected`);
});

test.each([
  ['"titel": "a"', ":7: titel: is not a known field"],
  ['"title" "a"', ":7: is not JSON: colon expected"],
])("reports the line of %s after JSON comments", (invalidLine, expectedMessage) => {
  const path = writeSpecFile(
    "session.json",
    `// one\n// 🚢\n{\n/* three\n*/ "config": {},\n// four\n${invalidLine}\n}`,
  );
  expect(() => prepareSessionFile(path)).toThrow(path + expectedMessage);
});

test("suggests the intended field for a name with one deleted, replaced or inserted character", async () => {
  const names = Object.keys(configSchema.shape);
  const editArbitrary = fc.constantFrom(
    { deleteCount: 1, insertedText: "" },
    { deleteCount: 1, insertedText: "q" },
    { deleteCount: 0, insertedText: "q" },
  );
  const nameArbitrary = fc.constantFrom(...names.filter((name) => name.length > 4));
  const property = fc.property(nameArbitrary, fc.nat(), editArbitrary, (name, seed, { deleteCount, insertedText }) => {
    const misspelledName = [...name].toSpliced(seed % name.length, deleteCount, insertedText).join("");
    expect(findClosestName(misspelledName, names)).toBe(name);
  });
  await fc.assert(property);
});

describe("berth validate", () => {
  /** Validates `YAML_TEXT`, and returns what the command prints to stdout. */
  function runValidate(json: boolean): string {
    using write = jest.spyOn(process.stdout, "write").mockReturnValue(true);
    validateFileCommand(writeSpecFile("session.yaml", YAML_TEXT), { git: true, json });
    return write.mock.calls.map(([text]) => text).join("");
  }

  test("prints the plan as a table", () => {
    expect(runValidate(false)).toMatch(/setup-1 +command +second/);
  });

  test("prints the plan as JSON with --json", () => {
    const stepIds = ["image", "container", "setup-0", "setup-1", "setup-2", "network"];
    expect(JSON.parse(runValidate(true))).toMatchObject({ valid: true, steps: stepIds.map((id) => ({ id })) });
  });
});

describe("the JSON Schema", () => {
  const schemaByKind = {
    session: z.fromJSONSchema(buildSpecFileJsonSchema("session")),
    environment: z.fromJSONSchema(buildSpecFileJsonSchema("environment")),
  };
  const isValid = (kind: string, text: string) => schemaByKind[kind].safeParse(parse(text, { merge: true })).success;

  test.each(globSync("examples/*/*.yaml"))("accepts %s", (path) => {
    expect(isValid(basename(path, ".yaml"), readFileSync(path, "utf8"))).toBe(true);
  });

  test("accepts unquoted scalars in string fields", () => {
    expect(isValid("session", YAML_TEXT)).toBe(true);
  });

  test.each(["config: { imgae: debian }", "config: { setup_commands: [{ comand: a }] }"])(
    "rejects the unknown field in %s",
    (text) => {
      expect(isValid("session", text)).toBe(false);
    },
  );
});
