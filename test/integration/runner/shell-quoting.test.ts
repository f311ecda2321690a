import { formatCommandLine } from "../../../core/exec/shell-quoting.ts";
import { encodePrintfFormat } from "../../../sandbox/shell-scripts.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";
import { runInShell, SHELLS } from "./shells.ts";

const SPECIAL_STRINGS = [..."'\"\\$`%-*;&#!~ \t\r\n\x01\x7fa07é☃", "$(", "%s", "\\c", "\\0"];

describe.each(SHELLS)("$name", (shell) => {
  test("parses a quoted argument as the original string", async () => {
    const args = await fc.sample(buildTextArbitrary(SPECIAL_STRINGS));
    const commands = args.map((arg) => formatCommandLine(["printf", "%s\\0", arg]));
    expect(runInShell(shell, commands).toString().split("\0")).toEqual([...args, ""]);
  });

  test("prints an encoded printf format as the original bytes", async () => {
    const buffers = [
      ...(await fc.sample(fc.uint8Array())),
      ...(await fc.sample(buildTextArbitrary([...SPECIAL_STRINGS, "\0"]))),
    ].map((sample) => Buffer.from(sample));
    const commands = buffers.map((buffer) => formatCommandLine(["printf", encodePrintfFormat(buffer)]));
    expect(runInShell(shell, commands).toString("latin1")).toBe(Buffer.concat(buffers).toString("latin1"));
  });
});
