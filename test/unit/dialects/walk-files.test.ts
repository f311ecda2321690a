import { walkFiles } from "../../../api/openai/walk-files.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";

const nameArbitrary = buildTextArbitrary(["a", "b", ".", "-"], { minLength: 1, maxLength: 2 });
const orderArbitrary = fc.constantFrom("asc", "desc");

/** Relative file paths, sorted by path component. No path is the parent directory of another. */
const filePathsArbitrary = fc
  .array(fc.array(nameArbitrary, { minLength: 1, maxLength: 3 }), { maxLength: 20 })
  .map((componentLists) => {
    const sortKeys = [...new Set(componentLists.map((components) => components.join("\0")))].sort();
    return sortKeys
      .filter((key) => !sortKeys.some((other) => other.startsWith(`${key}\0`)))
      .map((key) => key.replaceAll("\0", "/"));
  });

const applyOrder = (paths, order) => (order === "asc" ? paths : paths.toReversed());

/** Walks a simulated file system that contains `paths`, and returns the relative paths after `cursor`. */
function listPaths(paths, order, cursor = []) {
  const listDirectory = async (directory) => {
    const descendants = paths.flatMap((path) =>
      `/${path}`.startsWith(`${directory}/`) ? [path.slice(directory.length).split("/")] : [],
    );
    const typeByName = new Map(descendants.map(([name, ...rest]) => [name, rest.length > 0 ? "directory" : "file"]));
    return [...typeByName].map(([name, type]) => ({ name, type, size_bytes: 0 }));
  };
  return Array.fromAsync(walkFiles(listDirectory, "", order, cursor), ({ path }) => path.slice(1));
}

test("lists every file in path component order", () =>
  fc.assert(
    fc.asyncProperty(filePathsArbitrary, orderArbitrary, async (paths, order) => {
      expect(await listPaths(paths, order)).toEqual(applyOrder(paths, order));
    }),
  ));

test.each([
  ["still exists", false],
  ["was deleted", true],
])("resumes after the cursor when its file %s", (_, isDeleted) =>
  fc.assert(
    fc.asyncProperty(filePathsArbitrary, orderArbitrary, fc.nat(), async (paths, order, randomIndex) => {
      const orderedPaths = applyOrder(paths, order);
      const cursorIndex = randomIndex % (paths.length || 1);
      const cursor = orderedPaths[cursorIndex] ?? "";
      const currentPaths = isDeleted ? paths.filter((path) => path !== cursor) : paths;
      expect(await listPaths(currentPaths, order, cursor.split("/"))).toEqual(orderedPaths.slice(cursorIndex + 1));
    }),
  ),
);
