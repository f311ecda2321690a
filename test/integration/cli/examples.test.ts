/** Runs the sessions in examples/, and checks what each one demonstrates. */
import { readdirSync, readFileSync } from "node:fs";
import type { Session } from "../../../client/client.ts";
import { Installation } from "../../support/installation.ts";
import { runUp, type UpResult } from "./run-up.ts";

/** The examples that are tested here. */
const SESSION_EXAMPLES = [
  "ci-setup",
  "file-permissions",
  "init-script",
  "local-packages",
  "render-config",
  "seed-database",
];
/** `executor` is an environment. The command policy tests run it. */
const ALL_EXAMPLES = [...SESSION_EXAMPLES, "executor"].sort();

let berth: Installation;
const resultsByExample = new Map<string, UpResult>();

const getSession = (example: string): Session => resultsByExample.get(example).session;

beforeAll(async () => {
  // The product's default image, with no access to the lab's hosts, so that no example can depend on them.
  berth = await Installation.start({ BERTH_DEFAULT_IMAGE: "", BERTH_ALLOWED_PRIVATE_HOSTS: "" });
  await Promise.all(
    SESSION_EXAMPLES.map(async (example) =>
      resultsByExample.set(example, await runUp(berth, [`examples/${example}/session.yaml`])),
    ),
  );
});
afterAll(() => berth.destroy());

test("every example directory is tested", () => {
  expect(readdirSync("examples").filter((name) => name !== "README.md")).toEqual(ALL_EXAMPLES);
});

test.each(ALL_EXAMPLES)("%s has a row in the README's table", (example) => {
  expect(readFileSync("examples/README.md", "utf8")).toContain(`| [${example}](${example}/`);
});

test.each(SESSION_EXAMPLES)("%s becomes ready", (example) => {
  expect(resultsByExample.get(example)).toMatchObject({ code: 0, session: { phase: "ready", error: null } });
});

test.concurrent.each([
  ["init-script", "adds a directory to PATH", "greet", "Hello from demo"],
  ["init-script", "exports a variable", 'echo "$OUTPUT_DIR"', "/workspace/output"],
  ["init-script", "runs post_create_command", "wc -l < started.txt", "1"],
  [
    "seed-database",
    "loads the CSV file",
    'sqlite3 "$DATABASE_PATH" "select name from products order by price_cents"',
    "lantern\nrope, 20 m\nanchor",
  ],
  ["file-permissions", "sets the modes and owners", "stat -c '%a %u' /etc/agent/rules.md results", "444 0\n700 1000"],
  ["file-permissions", "lets the user write results", "touch results/one && ls results", "one"],
  ["render-config", "renders the template", "cat app.ini", "[server]\nport = 8080\ntoken = made-up-token"],
  ["render-config", "makes the rendered file private", "stat -c %a app.ini", "600"],
  [
    "local-packages",
    "installs both packages in editable mode",
    "sed -i s/Hello/Edited/ */greet.{py,js}; cd /; greet-py; greet-js",
    "Edited from Python\nEdited from Node",
  ],
])("%s %s", async (example, _, command, expectedOutput) => {
  expect(await berth.runShell(getSession(example), command)).toBe(expectedOutput);
});

test("file-permissions prevents the user from changing the rules file", async () => {
  const command = "chmod u+w /etc/agent/rules.md || rm -f /etc/agent/rules.md";
  expect(await berth.exec(getSession("file-permissions"), command)).toMatchObject({
    exit_code: 1,
    stderr: expect.stringContaining("Permission denied"),
  });
});

describe("ci-setup, after its session is terminated,", () => {
  beforeAll(() => berth.call("DELETE", `sessions/${getSession("ci-setup").id}`));

  test("shows each step's result in berth get", async () => {
    const { stdout } = await berth.runCli(["get", getSession("ci-setup").id]);
    for (const stepName of ["lint", "build", "smoke test"])
      expect(stdout).toMatch(new RegExp(`${stepName} +succeeded +0 +1 +\\d{4}-\\S+Z +[\\d.]+ m?s`));
  });

  test("keeps its step logs", async () => {
    expect(await berth.getStepLog(getSession("ci-setup"), "smoke test")).toMatch(/^build [0-9a-f]{12}\n$/);
  });
});
