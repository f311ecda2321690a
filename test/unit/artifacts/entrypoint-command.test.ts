import { buildEntrypointCommand } from "../../../core/plan/artifact-run.ts";

test.each([
  ["a.py", "python3"],
  ["a.mjs", "node"],
  ["a.sh", "sh"],
])("runs %s with %s if it has no shebang", (entrypoint, interpreter) => {
  expect(buildEntrypointCommand(entrypoint, false)).toEqual([interpreter, entrypoint]);
});

test("executes a file with a shebang directly", () => {
  expect(buildEntrypointCommand("a.py", true)).toEqual(["a.py"]);
});

test("executes a file with an unknown extension directly", () => {
  expect(buildEntrypointCommand("a.constructor", false)).toEqual(["a.constructor"]);
});
