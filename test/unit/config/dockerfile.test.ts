// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are Dockerfile variables
import { runInNewContext } from "node:vm";
import {
  applyImageSettings,
  DockerfileError,
  expandDockerfileWord,
  parseInstructions,
} from "../../../core/config/dockerfile.ts";
import { MAX } from "../../../core/limits.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";

const IMAGE = { env: { SET: "value", EMPTY: "" }, user: "", workdir: "/" };
const TOKENS = [..."\"'\\${}[]=#<-+ \t\r\n", "A", "SET", "${", ":-", "<<", "\\\n", "\nENV ", "__proto__"];

function applyDockerfile(source: string) {
  const settings = parseInstructions(source).filter((instruction) => instruction.type !== "RUN");
  return applyImageSettings(IMAGE, settings);
}

/** Returns the message of the `DockerfileError` that parsing throws, or undefined. Rethrows any other error. */
function findSyntaxError(source: string): string | undefined {
  try {
    parseInstructions(source);
    return undefined;
  } catch (error) {
    if (!(error instanceof DockerfileError)) throw error;
    return error.message;
  }
}

const sourceArbitrary = fc
  .tuple(fc.constantFrom("RUN ", "ENV ", "ENV A=", "USER ", "workdir ", ""), buildTextArbitrary(TOKENS))
  .map((parts) => parts.join(""));

test("rejects invalid input only with a DockerfileError that states the cause", async () => {
  await fc.assert(
    fc.property(sourceArbitrary, (source) => {
      const message = findSyntaxError(source);
      fc.pre(message !== undefined);
      expect(message).toMatch(/must start with|requires|unterminated|modifiers|not supported/);
    }),
  );
});

test("resolves every input that parses to a state with an absolute workdir", async () => {
  await fc.assert(
    fc.property(sourceArbitrary, (source) => {
      fc.pre(findSyntaxError(source) === undefined);
      expect(applyDockerfile(source).workdir).toMatch(/^\//);
    }),
  );
});

test.each(["RUN ", "ENV A=", 'ENV A="', "ENV A=${A:-"])(
  "processes a repetitive input of the maximum size that starts with %j within 5 s",
  (prefix) => {
    const failures = [...TOKENS, '\\"', "${A:-", "{}"].flatMap((token) => {
      const source = `${prefix}${token.repeat((MAX.commandBytes - 20) / token.length)}!`;
      try {
        // Only a vm timeout can interrupt a backtracking regular expression.
        runInNewContext("applySource()", { applySource: () => applyDockerfile(source) }, { timeout: 5000 });
        return [];
      } catch (error) {
        return error instanceof DockerfileError ? [] : [`${token}: ${error}`];
      }
    });
    expect(failures).toEqual([]);
  },
);

test.each([
  ["$SET/${SET}s/$UNSET", "value/values/"],
  [`'$SET' "$SET" \\$SET`, "$SET value $SET"],
  ["${EMPTY:-a} ${EMPTY-b} ${UNSET-$SET}", "a  value"],
  ["${SET:+a} ${EMPTY:+b} ${EMPTY+c}", "a  c"],
  ["$constructor 5$", " 5$"],
])("expands %s to %j", (word, expected) => {
  expect(expandDockerfileWord(word, IMAGE.env)).toBe(expected);
});

test("expands all values of an ENV instruction before it sets any variable", () => {
  expect(applyDockerfile("ENV SET=new OLD=$SET").env).toMatchObject({ SET: "new", OLD: "value" });
});

test("accepts the legacy form ENV NAME value", () => {
  expect(applyDockerfile("ENV PLAIN two words").env.PLAIN).toBe("two words");
});

test("resolves an expanded WORKDIR against the previous one", () => {
  expect(applyDockerfile("ENV SET=new\nWORKDIR /a\nWORKDIR $SET").workdir).toBe("/a/new");
});
