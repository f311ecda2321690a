import { extractAuditDetails, MAX_AUDIT_DETAIL_CHARACTERS } from "../../../core/auth/audit.ts";
import { fc } from "../../support/fast-check.ts";

describe("for a request with a secret in every confidential field", () => {
  const SECRET = "made-up-confidential";
  const env = { A: SECRET };
  const details = extractAuditDetails({
    config: {
      env,
      setup_commands: [{ command: "make", env }],
      dockerfile_commands: [`ENV A=${SECRET}`, `# note\r\nRUN true\r\nenv A=1 \\\r\n B=${SECRET}`, `ARG A=${SECRET}`],
    },
    env,
    resources: [{ type: "git", authorization_token: SECRET, data: SECRET }],
    post_create_command: { command: "go", env },
    stdin: SECRET,
    content: SECRET,
    ticket: SECRET,
    url: SECRET,
    auth: { secret_value: SECRET },
  });

  test("omits the secret", () => {
    expect(JSON.stringify(details)).not.toContain(SECRET);
  });

  test("records the commands", () => {
    expect(details).toMatchObject({ setup_commands: ["make"], post_create_command: "go" });
  });

  test("records the names of the variables", () => {
    expect(details.env_names).toEqual(["A"]);
  });

  test("redacts ENV and unrecognized Dockerfile instructions", () => {
    expect(details.dockerfile_commands).toEqual(["ENV", "RUN true\nENV", "…"]);
  });
});

test("accepts any small JSON value in a field without truncating it", async () => {
  const fieldNames = ["command", "args", "config", "env", "setup_commands", "credential_env", "stdin"];
  await fc.assert(
    fc.property(fc.dictionary(fc.constantFrom(...fieldNames), fc.jsonValue()), (input) => {
      expect(extractAuditDetails(input).truncated).toBeUndefined();
    }),
  );
});

test("truncates a long array of empty strings", () => {
  const { args, truncated } = extractAuditDetails({ args: Array(100_000).fill("") });
  expect(args).toHaveLength(MAX_AUDIT_DETAIL_CHARACTERS);
  expect(truncated).toBe(true);
});

test("truncates a long string to the characters that the earlier fields leave", () => {
  expect(extractAuditDetails({ cwd: "/", command: "x".repeat(100_000) })).toEqual({
    cwd: "/",
    command: "x".repeat(MAX_AUDIT_DETAIL_CHARACTERS - 3),
    truncated: true,
  });
});
