import { assertCommandAllowed } from "../../../core/command-policy/checker.ts";
import type { CommandPolicy } from "../../../core/command-policy/rules.ts";
import { ApiError } from "../../../core/errors.ts";
import { quoteShellArgument } from "../../../core/exec/shell-quoting.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";

const DENY_POLICY = { allow: null, deny: ["rm", "git push", "find -delete", "/proc/*/environ", "/workspace/private"] };
const ALLOW_POLICY = { allow: ["ls", "echo", "git status", "sh", "xargs"], deny: [] };

/** Returns `allowed`, or the message of the `command_denied` error. Rethrows any other error. */
function checkCommand(policy: CommandPolicy, command: string, requestFields: object = {}): string {
  try {
    assertCommandAllowed(policy, { command, cwd: "/workspace", ...requestFields });
    return "allowed";
  } catch (error) {
    if (error instanceof ApiError && error.code === "command_denied") return error.message;
    throw error;
  }
}

test.each([
  ...["/bin/rm x", "\\rm x", "r''m x", '"rm" x', "$'\\x72m' x", "A=1 rm x", "! rm x", "> log rm x", "r\\\nm x"],
  ...["echo `rm x`", "cat <(rm x)", "A=$(rm x)", "A=(1 $(rm x))", "export A=$(rm x)", 'echo > "$(rm x)"'],
  ...[`echo \${A:-$(rm x)}`, "echo $((1 + $(rm x)))", "[[ -n $(rm x) ]]", "cat <<E\n$(rm x)\nE", "cat <<< $(rm x)"],
  ...["for a in $(rm x); do :; done", "case a in a) rm x;; esac", "f() { rm x; }", "coproc rm x", "time -p rm x"],
  ...["command rm x", "exec rm x", "env -i A=1 rm x", "env -u A rm x", "sudo -u app rm x", "busybox rm x"],
  ...["timeout -s KILL 5 rm x", "nice -n 5 rm x", "xargs -n1 rm", "xargs -I {} rm {}", "flock lock -c 'rm x'"],
  ...["trap 'rc=$?; rm x' EXIT", "eval 'A=1; rm x'", `sh -c 'd=$1; rm "$d"' _ out`],
  ...["timeout --signal KILL 5 rm x", "xargs --max-args 1 rm", "sudo --user app rm x"],
  ...[
    "find . -exec rm {} +",
    "trap 'rm x' EXIT",
    "bash -euo pipefail -c 'rm x'",
    "sh -c -- 'rm x'",
    "su app -c 'rm x'",
  ],
])("finds the denied command in %j", (command) => {
  expect(checkCommand(DENY_POLICY, command)).toContain('deny rule "rm"');
});

test("allows a -c script that starts with a variable assignment", () => {
  expect(checkCommand(DENY_POLICY, "bash -c 'CI=1 npm test'")).toBe("allowed");
});

test.each(["./deploy.sh", "scripts/deploy.sh", "/usr/bin/git push"])(
  "matches a deny rule whose program is a path: %s",
  (rule) => {
    expect(checkCommand({ allow: null, deny: [rule] }, `${rule} now`)).toContain(`deny rule "${rule}"`);
  },
);

test.each([
  ["git push", "git push"],
  ["git -C repo push origin", "git push"],
  ["find . -name a -delete", "find -delete"],
  ["cat /proc/1/environ", "/proc/*/environ"],
  ["cat /proc/$$/environ", "/proc/*/environ"],
  ["cat /proc/*/environ", "/proc/*/environ"],
  ["cat /proc/self/env*", "/proc/*/environ"],
  ["tr a b < /proc//self/./environ", "/proc/*/environ"],
  ["cat ../proc/1/environ", "/proc/*/environ"],
  ["cd /proc/1 && cat environ", "/proc/*/environ"],
  ["dd if=/proc/1/environ", "/proc/*/environ"],
  [`python3 -c "open('/proc/self/environ')"`, "/proc/*/environ"],
  ["python3 <<E\nopen('/proc/self/environ')\nE", "/proc/*/environ"],
  ["echo a > private/key", "/workspace/private"],
])("rejects %j by the deny rule %j", (command, rule) => {
  expect(checkCommand(DENY_POLICY, command)).toContain(`deny rule "${rule}"`);
});

test.each([
  ...["$A x", "$(echo rm) x", "{rm,x}", "/bin/r? x", 'eval "$A"', 'sh -c "$A"', "env -S 'rm x'", "echo 'open"],
  ...["echo rm x | sh", "bash <<< 'rm x'", "bash -s a", "source <(echo rm x)", ". /dev/stdin", "xargs sh -c"],
])("rejects %j because it cannot be checked", (command) => {
  expect(checkCommand(DENY_POLICY, command)).toContain("cannot be checked");
});

test.each([
  ...["echo rm", "echo 'a; rm x'", "echo '$(rm x)'", "ls # rm x", "cat <<'E'\n$(rm x)\nE", "rmdir x", "command -v rm"],
  ...[
    "git status",
    "git commit -m 'push it'",
    'find "$A" -name a',
    "cat /proc/1/status",
    "ls private-notes",
    "ls *.py",
  ],
  ...['echo "$A/$B"', "[ -e a ]", "sh build.sh", "sh build.sh -s", "bash build.sh -c 'rm x'", "bash --version"],
])("allows %j, which matches no deny rule", (command) => {
  expect(checkCommand(DENY_POLICY, command)).toBe("allowed");
});

test.each(["ls -l", "/bin/ls", "git status -s", "cd a && ls | xargs echo", "A=1; [ -e a ] || exit 1", "sh -c ls"])(
  "allows %j under an allow-list",
  (command) => expect(checkCommand(ALLOW_POLICY, command)).toBe("allowed"),
);

test.each([
  "lsof",
  "./ls",
  "/tmp/ls",
  "git",
  "git statuses",
  "git log",
  "ls | wc",
  "echo $(id)",
  "sh -c id",
  "xargs id",
])("rejects %j with a message that lists the allow rules", (command) =>
  expect(checkCommand(ALLOW_POLICY, command)).toMatch(/no allow rule covers .*ls, echo, git status/),
);

describe("a request with args", () => {
  test("does not parse the arguments as shell syntax", () => {
    expect(checkCommand(DENY_POLICY, "echo", { args: ["a; rm x", "$(rm x)"] })).toBe("allowed");
  });

  test("checks a script that is passed to a shell", () => {
    expect(checkCommand(DENY_POLICY, "/bin/sh", { args: ["-c", "ls; rm x"] })).toContain('deny rule "rm"');
  });

  test("resolves a relative path against cwd", () => {
    const result = checkCommand(DENY_POLICY, "cat", { args: ["environ"], cwd: "/proc/1" });
    expect(result).toContain('deny rule "/proc/*/environ"');
  });

  test("checks the paths in stdin", () => {
    const result = checkCommand(DENY_POLICY, "python3", { args: ["-"], stdin: "open('/proc/1/environ')" });
    expect(result).toContain('deny rule "/proc/*/environ"');
  });
});

describe("a command nested in any shell constructs", () => {
  const wrappersArbitrary = fc.array(
    fc.constantFrom<(script: string) => string>(
      (script) => `ls; ${script}`,
      (script) => `ls | { ${script}; }`,
      (script) => `${script} && ls`,
      (script) => `( ${script} )`,
      (script) => `echo "a $( ${script} )"`,
      (script) => `cat <( ${script} )`,
      (script) => `if ${script}; then :; fi`,
      (script) => `while false; do ${script}; done`,
      (script) => `eval ${quoteShellArgument(script)}`,
      (script) => `timeout 5 bash -ec ${quoteShellArgument(script)}`,
      (script) => `find . -exec sh -c ${quoteShellArgument(script)} \\;`,
    ),
    { maxLength: 5 },
  );
  const buildNestedArbitrary = (command: string) =>
    wrappersArbitrary.map((wrappers) => wrappers.reduce((script, wrapScript) => wrapScript(script), command));

  test("is rejected if it matches a deny rule", async () => {
    await fc.assert(
      fc.property(buildNestedArbitrary("rm x"), (script) => {
        expect(checkCommand(DENY_POLICY, script)).toContain('deny rule "rm"');
      }),
    );
  });

  test("is allowed if it matches no deny rule", async () => {
    await fc.assert(
      fc.property(buildNestedArbitrary("echo rm x"), (script) => {
        expect(checkCommand(DENY_POLICY, script)).toBe("allowed");
      }),
    );
  });
});

test("rejects a request with a denied path in stdin, whatever its script contains", async () => {
  const tokens = [..."'\"`$(){}[]<>|&;\\\n #=*", "rm", "sh -c ", "<<E", "if ", "case ", "$(("];
  await fc.assert(
    fc.property(buildTextArbitrary(tokens), (text) => {
      // stdin is checked last, so the checker first processes all of `text`, and must not crash on it.
      expect(checkCommand(DENY_POLICY, text, { stdin: "/workspace/private" })).toMatch(
        /cannot be checked|deny rule "(rm|\/workspace\/private|\/proc\/\*\/environ)"/,
      );
    }),
  );
});

test.each([
  ["substitutions", `${"echo $(".repeat(20_000)}rm x${")".repeat(20_000)}`],
  ["groups", `${"{ ".repeat(20_000)}rm x${"; }".repeat(20_000)}`],
  ["wrapper commands", `${"nice ".repeat(20_000)}rm x`],
])("rejects 20,000 nested %s", (_, command) => {
  expect(checkCommand(DENY_POLICY, command)).toContain("cannot be checked");
});
