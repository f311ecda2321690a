/** The typed client against a real API: lost responses, failed setup and aborts. */
import { Berth, type Sandbox, type Session, SessionNotReady } from "../../../client/client.ts";
import { Installation } from "../../support/installation.ts";
import { waitUntil } from "../../support/wait.ts";
import { startApiProxy } from "./api-proxy.ts";

let berth: Installation;
beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

const createClient = (url = berth.url) => new Berth({ url, apiKey: berth.apiKey });

const listSessionsByTag = async (tag: string): Promise<Session[]> =>
  (await berth.call("GET", `sessions?metadata[tag]=${tag}`)).data;

/** Starts a proxy that drops the first response for each method and URL. An event stream is closed in mid-chunk. */
function startLossyProxy() {
  const seenRequests = new Set<string>();
  return startApiProxy(berth.url, ({ method, url }, upstream, outgoing) => {
    const requestLine = `${method} ${url}`;
    if (seenRequests.has(requestLine)) return void upstream.pipe(outgoing);
    seenRequests.add(requestLine);
    function disconnect(): void {
      upstream.destroy();
      outgoing.destroy();
    }
    if (upstream.headers["content-type"] !== "text/event-stream") disconnect();
    else upstream.once("data", (chunk) => outgoing.write(chunk.subarray(0, chunk.length >> 1), disconnect));
  });
}

describe("when the first response to each request is lost", () => {
  let proxy: Awaited<ReturnType<typeof startLossyProxy>>;
  let sandbox: Sandbox;

  beforeAll(async () => {
    proxy = await startLossyProxy();
    sandbox = await createClient(proxy.url).create({ config: {}, metadata: { tag: "lossy" } });
  });
  afterAll(() => proxy[Symbol.dispose]());

  test("create starts one session", async () => {
    expect(await listSessionsByTag("lossy")).toMatchObject([{ id: sandbox.id, phase: "ready" }]);
  });

  test("start runs its command once", async () => {
    const remoteProcess = await sandbox.start("echo started >> starts; echo out; exit 3");
    expect(await remoteProcess.wait()).toMatchObject({ exit_code: 3, stdout: "out\n" });
    expect(await sandbox.files.readText("starts")).toBe("started\n");
  });

  test("exec fails instead of running its command again", async () => {
    await expect(sandbox.exec("echo ran >> runs")).rejects.toMatchObject({ code: "unreachable" });
    expect(await sandbox.files.readText("runs")).toBe("ran\n");
  });

  test("await using terminates the session", async () => {
    const { id } = await berth.createSession({ config: {} });
    {
      await using _sandbox = createClient(proxy.url).sandbox(id);
    }
    expect((await berth.getSession({ id })).phase).toBe("terminated");
  });

  test("events yields each event exactly once", async () => {
    await berth.call("DELETE", `sessions/${sandbox.id}`);
    expect(await Array.fromAsync(sandbox.events())).toEqual(await berth.listEvents(sandbox));
  });
});

describe("when a setup step fails, create throws an error that", () => {
  let error: SessionNotReady;

  beforeAll(async () => {
    const config = { setup_commands: [{ name: "migrate", command: "echo no table; exit 7" }] };
    error = await createClient()
      .create({ config })
      .catch((thrown) => thrown);
  });

  test("has the step's name, exit code and output", () => {
    expect(error).toBeInstanceOf(SessionNotReady);
    expect(error.message).toMatch(/is failed: .*migrate.*code 7\nno table$/);
  });

  test("can resolve the session", async () => {
    await error.sandbox.resolve({ action: "skip" });
    expect((await error.sandbox.ready()).phase).toBe("ready");
  });
});

test("aborting create terminates the session", async () => {
  const controller = new AbortController();
  const body = { config: { setup_commands: ["sleep 600"] }, metadata: { tag: "aborted" } };
  const creation = createClient().create(body, { signal: controller.signal });
  await waitUntil("the session exists", async () => (await listSessionsByTag("aborted")).length > 0);
  controller.abort(new Error("aborted by the test"));
  await expect(creation).rejects.toThrow("aborted by the test");
  expect(await listSessionsByTag("aborted")).toMatchObject([{ phase: "terminated" }]);
});
