/** Which files of a local directory are uploaded, and how they are archived. */
import { execFileSync } from "node:child_process";
import { appendFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { createProjectArchive } from "../../../cli/project/archive.ts";
import { stripGitCredentials } from "../../../cli/project/git-credentials.ts";
import { type Project, scanProject } from "../../../cli/project/scan.ts";
import { fc } from "../../support/fast-check.ts";
import { createFileTree, writeFiles } from "../../support/file-tree.ts";
import { createTemporaryDirectory } from "./temporary-directory.ts";

const temporaryDirectory = createTemporaryDirectory();

const listFileNames = (directory: string) =>
  scanProject(directory, false).entries.flatMap(({ type, name }) => (type === "directory" ? [] : [name]));

describe("scanProject", () => {
  test("lists the same files as git, in the repository root and in a subdirectory", async () => {
    const ruleArbitrary = fc.constantFrom(..."a a/ /a !a !a/ b/a *.log !x.log **/b b/* !b/a/ A \\[c] #a".split(" "));
    const ignoreFile = fc.array(ruleArbitrary, { maxLength: 3 }).map((lines) => `\uFEFF${lines.join("\r\n")}\r\n`);
    const directories = ["", "b/", "b/a/", "b/a/b/", "a/", "[c]/", "[c]/a/"];
    const paths = directories.flatMap((directory) => [`${directory}x.log`, `${directory}keep`]);
    const root = createFileTree(temporaryDirectory, Object.fromEntries(paths.map((path) => [path, ""])));
    const runGit = (...args: string[]) =>
      execFileSync("git", ["-c", "core.excludesFile=", ...args], { cwd: root, encoding: "utf8" });
    runGit("init", "-q");
    const property = fc.property(ignoreFile, ignoreFile, ignoreFile, (rootRules, nestedRules, excludeRules) => {
      writeFiles(root, { ".gitignore": rootRules, "b/.gitignore": nestedRules, ".git/info/exclude": excludeRules });
      const expectedNames = runGit("ls-files", "-oz", "--exclude-standard").split("\0").filter(Boolean).sort();
      expect(listFileNames(root).sort()).toEqual(expectedNames);
      const expectedNestedNames = expectedNames.filter((name) => name.startsWith("b/")).map((name) => name.slice(2));
      if (expectedNestedNames.length > 0) expect(listFileNames(join(root, "b")).sort()).toEqual(expectedNestedNames);
    });
    await fc.assert(property, { numRuns: 60 });
  });

  test("counts the files and their bytes", () => {
    const root = createFileTree(temporaryDirectory, { a: "12", "src/b": "345" });
    expect(scanProject(root, true)).toMatchObject({ fileCount: 2, totalBytes: 5 });
  });

  test("rejects a directory in which every file is ignored", () => {
    const root = createFileTree(temporaryDirectory, { ".gitignore": "*", a: "" });
    expect(() => scanProject(root, true)).toThrow("contains no files, apart from ignored ones");
  });

  describe("where .git is a file", () => {
    let root: string;

    beforeAll(() => {
      root = createFileTree(temporaryDirectory, { "main/tracked": "" });
      const script = `git init -q; git add .; git -c user.name=a -c user.email=a@a.test commit -qm a
git worktree add -q ../worktree; git -c protocol.file.allow=always submodule -q add "$PWD" sub`;
      execFileSync("sh", ["-ec", script], { cwd: join(root, "main") });
      writeFiles(root, { "main/.git/info/exclude": "a", "main/.git/modules/sub/info/exclude": "b" });
      writeFiles(root, { "worktree/a": "", "main/sub/a": "", "main/sub/b": "" });
    });

    test("applies the main repository's info/exclude to a worktree", () => {
      expect(listFileNames(join(root, "worktree"))).toEqual(["tracked"]);
    });

    test("applies only a submodule's own info/exclude to it", () => {
      expect(listFileNames(join(root, "main"))).toEqual([".gitmodules", "sub/a", "sub/tracked", "tracked"]);
    });

    test("skips .git with a note", () => {
      const { entries, notes } = scanProject(join(root, "worktree"), true);
      expect(entries.map(({ name }) => name)).toEqual(["tracked"]);
      expect(notes).toEqual(["Skipped .git, which points to another directory."]);
    });
  });

  describe("with symlinks", () => {
    let project: Project;

    beforeAll(() => {
      const root = createFileTree(temporaryDirectory, { "src/a": "" });
      symlinkSync("src/a", join(root, "relative"));
      symlinkSync(join(root, "relative"), join(root, "src/absolute"));
      symlinkSync("../..", join(root, "src/outside"));
      project = scanProject(root, true);
    });

    test("includes only those that point inside the project, with relative targets", () => {
      expect(project.entries.filter(({ type }) => type === "symlink")).toEqual([
        { type: "symlink", name: "relative", linkname: "src/a" },
        { type: "symlink", name: "src/absolute", linkname: "../relative" },
      ]);
    });

    test("adds a note for one that points outside the project", () => {
      expect(project.notes).toEqual([expect.stringMatching(/^Skipped .*: src\/outside\.$/)]);
    });
  });
});

test.each([
  ["is removed", (path: string) => rmSync(path), "ENOENT"],
  ["shrinks", (path: string) => writeFileSync(path, ""), "changed while it was being read"],
  ["grows", (path: string) => appendFileSync(path, "x".repeat(600_000)), "changed while it was being read"],
])("createProjectArchive fails if a large file %s after the scan", async (_, changeFile, expectedMessage) => {
  const root = createFileTree(temporaryDirectory, { large: "x".repeat(300_000) });
  const project = scanProject(root, true);
  changeFile(join(root, "large"));
  await expect(buffer(createProjectArchive(project, () => {}))).rejects.toThrow(expectedMessage);
});

test("stripGitCredentials removes only the credentials", () => {
  const config =
    '[remote "o"]\n\turl = https://me:made-up@git.test/a@b\n[http]\n\textraHeader = AUTHORIZATION: made-up\n\tx = git@h:r\n';
  expect(stripGitCredentials(config)).toBe('[remote "o"]\n\turl = https://git.test/a@b\n[http]\n\tx = git@h:r\n');
});
