// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are shell variables
import { applyExportFiles, parseEnvFile } from "../../../core/exec/env-files.ts";
import { ENV_NAME_PATTERN } from "../../../core/schemas/fields.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";

const VALUE_TOKENS = [..."\"'\\${}[]=#<-+ \t\n", "A", "SET", "${", ":-", "<<", "\\\n", "\nENV ", "__proto__"];

describe("parseEnvFile", () => {
  test("returns only valid variable names for any input", async () => {
    await fc.assert(
      fc.property(buildTextArbitrary([...VALUE_TOKENS, "\r", "A=", "A<<", "1", "\n"]), (text) => {
        expect(Object.keys(parseEnvFile(text).env).filter((name) => !ENV_NAME_PATTERN.test(name))).toEqual([]);
      }),
    );
  });

  test.each(["\n", "\r\n"])("returns values verbatim with the line ending %j", async (lineEnding) => {
    const envArbitrary = fc.dictionary(fc.constantFrom("A", "b_2", "_"), buildTextArbitrary(VALUE_TOKENS));
    await fc.assert(
      fc.property(envArbitrary, (env) => {
        const lines = Object.entries(env).map(([name, value]) =>
          value.includes("\n") ? `${name}<<END\n${value}\nEND\n` : `${name}=${value}\n`,
        );
        expect(parseEnvFile(lines.join("").replaceAll("\n", lineEnding))).toEqual({ env, badLines: [] });
      }),
    );
  });
});

describe("applyExportFiles", () => {
  test("overrides a variable with the value from a later file", () => {
    const files = [
      { name: "1.env", text: "A=1\nB=1\n" },
      { name: "2.env", text: "A=2" },
    ];
    expect(applyExportFiles({ PATH: "/bin" }, files)).toEqual({ A: "2", B: "1", PATH: "/bin" });
  });

  test("prepends each directory to PATH", () => {
    const files = [
      { name: "1.path", text: "/one\n/two\n" },
      { name: "2.path", text: "\n/three" },
    ];
    expect(applyExportFiles({ PATH: "/bin" }, files)).toEqual({ PATH: "/three:/two:/one:/bin" });
  });
});
