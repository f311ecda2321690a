/** `berth dev`, and the other commands on its data directory. */
import { existsSync, readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { join } from "node:path";
import type { Session } from "../../../client/client.ts";
import { getDevStatePath, readDevState } from "../../../platform/config/dev-state.ts";
import { Daemon } from "../../support/daemon.ts";
import type { Installation } from "../../support/installation.ts";
import { findFreePort } from "../../support/ports.ts";
import { CLI_PATH } from "../../support/processes.ts";
import { createDevInstallation, startDevCommand } from "./dev-installation.ts";
import { runUp } from "./run-up.ts";

const GREETING = "Hello from demo\n";
/** The values in /proc/net/tcp for the state LISTEN and for 127.0.0.1. */
const TCP_LISTEN_STATE = "0A";
const LOOPBACK_HEX = "0100007F";

let berth: Installation;
let dev: Daemon;
let session: Session;

const startExampleSession = async () => (await runUp(berth, ["examples/init-script/session.yaml"])).session;
const runGreet = async (env = {}) => (await berth.runCli(["exec", session.id, "greet"], env)).stdout;
const getTemporalServer = () => readDevState(berth.dataDir).temporal;

beforeAll(async () => {
  berth = await createDevInstallation();
  dev = await startDevCommand([process.execPath, CLI_PATH], berth.env);
  session = await startExampleSession();
});
afterAll(async () => {
  await dev.stop("SIGTERM");
  await berth.destroy();
});

/** Returns the addresses on which a process listens, in the hexadecimal format of /proc/net/tcp. */
function listListenAddresses(pid: number): Set<string> {
  const openFiles = readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${fd}`);
    } catch {
      // The descriptor was closed after it was listed.
      return [];
    }
  });
  const tables = ["tcp", "tcp6"].map((name) => `/proc/${pid}/net/${name}`).filter((path) => existsSync(path));
  const rows = tables.flatMap((path) => readFileSync(path, "utf8").split("\n")).map((row) => row.trim().split(/ +/));
  const listeningRows = rows.filter((row) => row[3] === TCP_LISTEN_STATE && openFiles.includes(`socket:[${row[9]}]`));
  return new Set(listeningRows.map(([, localAddress]) => localAddress.split(":")[0]));
}

test("other commands use the generated API key", async () => {
  expect(await runGreet()).toBe(GREETING);
});

test("the API rejects a request without the key", async () => {
  expect((await fetch(`${berth.url}/v1/sessions`)).status).toBe(401);
});

test("only the owner can access the state file", () => {
  expect(statSync(getDevStatePath(berth.dataDir)).mode & 0o077).toBe(0);
});

test("prints the URLs of the API and the Temporal UI", () => {
  expect(dev.output).toContain(berth.url);
  expect(dev.output).toContain(new URL(session.workflow_url).origin);
});

test("does not print the API key", () => {
  expect(dev.output).not.toContain(readDevState(berth.dataDir).apiKey);
});

test("a session's workflow_url refers to its workflow in the running Temporal UI", async () => {
  const url = new URL(session.workflow_url);
  expect(await (await fetch(`${url.origin}/api/v1${url.pathname}`)).text()).toContain(session.id);
});

// It reads /proc. On another platform, Jest reports it as skipped, which fails a CI run.
const testOnLinux = process.platform === "linux" ? test : test.skip;

testOnLinux("the API, the worker and Temporal listen only on loopback", () => {
  for (const pid of [dev.pid, getTemporalServer().pid]) expect([...listListenAddresses(pid)]).toEqual([LOOPBACK_HEX]);
});

describe("berth api and berth worker on the same data directory", () => {
  let api: Daemon;

  beforeAll(async () => {
    const env = { ...berth.env, BERTH_PORT: String(await findFreePort()) };
    api = new Daemon([process.execPath, CLI_PATH, "api"], env, (output) => output.includes("listening"));
    await Promise.all([api.start(), berth.worker.start()]);
  });
  afterAll(() => Promise.all([api.stop(), berth.worker.stop()]));

  test("serve its sessions", async () => {
    expect(await runGreet(api.env)).toBe(GREETING);
  });

  test("exit with 0 on SIGTERM", async () => {
    expect(await Promise.all([api.stop("SIGTERM"), berth.worker.stop("SIGTERM")])).toEqual([0, 0]);
  });
});

test("a second berth dev on the same data directory fails without affecting the first", async () => {
  expect(await berth.runCli(["dev"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`berth dev is already running on ${berth.dataDir} (pid ${dev.pid})`),
  });
  expect((await startExampleSession()).phase).toBe("ready");
});

describe("after Ctrl-C", () => {
  let exitCode: number | null;

  beforeAll(async () => {
    exitCode = await dev.stop("SIGINT");
  });

  test("berth dev exits with 0", () => {
    expect(exitCode).toBe(0);
  });

  test("the Temporal server has stopped", async () => {
    await expect(fetch(`http://127.0.0.1:${getTemporalServer().port}`)).rejects.toMatchObject({
      cause: { code: "ECONNREFUSED" },
    });
  });

  test("a restarted berth dev serves the existing sessions", async () => {
    await dev.start();
    expect(await runGreet()).toBe(GREETING);
  });
});

test("berth api does not start without an API key", async () => {
  expect(await berth.runCli(["api"], { BERTH_DATA_DIR: join(berth.rootDir, "empty") })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("BERTH_API_KEY is not set"),
  });
});
