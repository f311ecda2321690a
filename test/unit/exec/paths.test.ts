import { posix } from "node:path";
import { isPathWithin, resolvePath } from "../../../core/exec/paths.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";

const pathArbitrary = buildTextArbitrary(["/", "/", ".", "..", "a", "ab", " "], { maxLength: 8 });
const absolutePathArbitrary = pathArbitrary.map((path) => posix.resolve("/", path));

test("resolvePath agrees with posix.resolve", async () => {
  await fc.assert(
    fc.property(absolutePathArbitrary, pathArbitrary, (baseDirectory, path) => {
      expect(resolvePath(baseDirectory, path)).toBe(posix.resolve(baseDirectory, path));
    }),
  );
});

test("isPathWithin is true if and only if the relative path does not start with ..", async () => {
  await fc.assert(
    fc.property(absolutePathArbitrary, absolutePathArbitrary, (directory, path) => {
      expect(isPathWithin(directory, path)).toBe(posix.relative(directory, path).split("/")[0] !== "..");
    }),
  );
});
