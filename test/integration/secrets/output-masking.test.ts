import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { buildCredentialEnv, storeCredential } from "../../support/credentials.ts";
import { Installation } from "../../support/installation.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";

const TOKEN = "fake/ab+token 'é\"?&~>>>";
const MULTILINE_KEY = "fake-first-line\nfake-second-line";
const SHORT_PIN = "q7z";
const REPEAT_COUNT = 50_000;
const PRINT_VARIABLES_COMMAND = "echo $SEVEN $EIGHT $PIN";

/** Builds a command that prints a Python expression, in which `token` is the value of `$TOKEN`. */
const buildPythonCommand = (expression: string) =>
  `python3 -c 'import base64, json, os, urllib.parse as url; token = os.environ["TOKEN"]; print(${expression})'`;

const PRINT_CASES: [description: string, command: string, expectedOutput: RegExp][] = [
  ["as plaintext", 'echo "<$TOKEN>"', /^<\*\*\*>$/],
  ["in two writes", 'echo "$TOKEN" | head -c 9; sleep 0.7; echo "$TOKEN" | tail -c +10', /^\*\*\*$/],
  ["without a newline", 'printf %s "$TOKEN"', /^\*\*\*$/],
  ["in base64", 'printf %s "$TOKEN" | base64', /^\*\*\*$/],
  ["in a Basic header", 'printf user:%s "$TOKEN" | base64', /^dXNlcj.{1,2}\*\*\*.{0,3}$/],
  ["in URL-safe base64", buildPythonCommand("base64.urlsafe_b64encode(token.encode()).decode()"), /^\*\*\*.{0,3}$/],
  ["percent-encoded", buildPythonCommand("url.quote(token), url.quote_plus(token)"), /^\*\*\* \*\*\*$/],
  ["in JSON", "node -p 'JSON.stringify(process.env.TOKEN)'", /^"\*\*\*"$/],
  ["in ASCII-only JSON", buildPythonCommand("json.dumps(token)"), /^"\*\*\*"$/],
  ["in hexadecimal", buildPythonCommand("token.encode().hex()"), /^\*\*\*$/],
  ["by set -x", 'export LC_ALL=C.UTF-8; exec 2>&1; set -x; : "$TOKEN"', /^\+ : '\*\*\*'$/],
  ["on several lines", 'echo "$KEY"', /^\*\*\*$/],
  ["on several prefixed lines", 'echo "$KEY" | sed "s/^/> /"', /^> \*\*\*\n> \*\*\*$/],
];

let berth: Installation;
let session: Session;
beforeAll(async () => {
  berth = await Installation.start();
  const credential_env = await Promise.all(
    Object.entries({ TOKEN, KEY: MULTILINE_KEY, PIN: SHORT_PIN }).map(async ([env_var, value]) => ({
      credential_id: (await storeCredential(berth, value)).id,
      env_var,
    })),
  );
  const steps = [
    ...PRINT_CASES.map(([name, command]) => ({ name, command })),
    { name: "variables", command: PRINT_VARIABLES_COMMAND },
    { name: "repeated", command: `for _ in $(seq ${REPEAT_COUNT}); do printf "%s." "$TOKEN"; done` },
  ];
  session = await berth.createReadySession(
    buildSessionRequest(steps, { credential_env, env: { SEVEN: "1234567", EIGHT: "abcdefgh" } }),
  );
});
afterAll(() => berth.destroy());

describe("a step log", () => {
  test.each(PRINT_CASES)("masks a credential that is printed %s", async (stepName, _, expectedOutput) => {
    expect((await berth.getStepLog(session, encodeURIComponent(stepName))).trim()).toMatch(expectedOutput);
  });

  test("masks env values of at least 8 characters, and credentials of any length", async () => {
    expect(await berth.getStepLog(session, "variables")).toBe("1234567 *** ***\n");
  });

  test("masks a credential that spans a chunk boundary", async () => {
    expect(await berth.getStepLog(session, "repeated")).toBe("***.".repeat(REPEAT_COUNT));
  });

  test("is masked before it is stored", () => {
    const rows = berth.query<{ bytes: Uint8Array }>("select bytes from logs");
    const storedText = Buffer.concat(rows.map(({ bytes }) => bytes)).toString();
    expect(storedText).toContain("***.***.");
    expect(storedText).not.toContain("fake");
  });
});

describe("process output", () => {
  test.each(PRINT_CASES)("masks a credential that is printed %s", async (_, command, expectedOutput) => {
    expect(await berth.runShell(session, command)).toMatch(expectedOutput);
  });

  test("does not mask env values", async () => {
    expect(await berth.runShell(session, PRINT_VARIABLES_COMMAND)).toBe("1234567 abcdefgh ***");
  });

  test("masks the process's own credential on both streams before output_limit truncates them", async () => {
    const credentialEnv = buildCredentialEnv(await storeCredential(berth, "fake-for-one-process"), "OWN");
    const command = 'echo "before $OWN"; echo "$OWN" >&2';
    const result = await berth.exec(session, command, { ...credentialEnv, output_limit: 6 });
    expect(result).toMatchObject({ stdout: "e ***\n", stderr: "***\n", truncated: true });
  });
});

describe("a file", () => {
  test("is not masked when a command writes it", async () => {
    const byteCount = await berth.runShell(session, 'printf %s "$TOKEN" >file; wc -c <file');
    expect(byteCount).toBe(String(Buffer.byteLength(TOKEN)));
  });

  test("is not masked when it is uploaded and downloaded", async () => {
    const { id } = await berth.uploadFile(TOKEN);
    expect(await berth.call("GET", `files/${id}/content`)).toBe(TOKEN);
  });
});
