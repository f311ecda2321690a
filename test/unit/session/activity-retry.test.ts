import { MAX_ATTEMPTS, retryOrFailSession } from "../../../activities/execution/retry.ts";
import { blockNetworkAndFailSession } from "../../../activities/lifecycle/fail-session.ts";
import { SessionFailureError, StoreUnavailableError, SupersededError } from "../../../core/errors.ts";

let mockCancellation = new AbortController();

jest.mock("../../../activities/execution/heartbeat.ts", () => ({
  withHeartbeat: (action) => action(mockCancellation.signal),
}));
jest.mock("../../../activities/lifecycle/fail-session.ts", () => ({ blockNetworkAndFailSession: jest.fn() }));

beforeEach(() => {
  jest.useFakeTimers();
  mockCancellation = new AbortController();
  blockNetworkAndFailSession.mockReset().mockImplementation(async (_host, _source, failure) => failure);
});
afterEach(() => jest.useRealTimers());

/** Retries `execute` on a fake clock. Returns the final error, and the delay before each retry. */
async function runOperation(execute, ping = async () => {}) {
  const host = { provider: { ping }, log: { debug() {}, error() {} } };
  const delaysMs = [];
  let lastEndedAt = 0;
  const operation = {
    failureSource: { sessionId: "sesn_1", round: 1 },
    createExhaustedError: async (cause) => new SessionFailureError("internal_error", cause),
    async execute() {
      if (lastEndedAt > 0) delaysMs.push(Date.now() - lastEndedAt);
      try {
        await execute(delaysMs.length + 1);
      } finally {
        lastEndedAt = Date.now();
      }
    },
  };
  const result = retryOrFailSession(host, async () => operation).catch((error) => error);
  await jest.runAllTimersAsync();
  return { error: await result, delaysMs };
}

test.each([Error, TypeError])("fails the session after MAX_ATTEMPTS attempts that throw %p", async (ErrorClass) => {
  const { error, delaysMs } = await runOperation(() => Promise.reject(new ErrorClass("unexpected")));
  expect(error).toMatchObject({ type: "internal_error", nonRetryable: true });
  expect(delaysMs).toEqual([20, 40, 80, 160, 320, 640, 1280, ...Array(MAX_ATTEMPTS - 8).fill(2000)]);
});

test("resets the backoff after an attempt that ran for more than 10 s", async () => {
  const { error, delaysMs } = await runOperation(async (attemptNumber) => {
    if (attemptNumber === 4) jest.setSystemTime(Date.now() + 10_001);
    if (attemptNumber < 6) throw new Error("unexpected");
  });
  expect(error).toBeUndefined();
  expect(delaysMs).toEqual([20, 40, 80, 20, 40]);
});

test("reports a session failure to Temporal at once, without its message", async () => {
  const { error, delaysMs } = await runOperation(() =>
    Promise.reject(new SessionFailureError("command_failed", "s3cr3t")),
  );
  expect(error).toMatchObject({ type: "command_failed", nonRetryable: true });
  expect(error.message).not.toContain("s3cr3t");
  expect(delaysMs).toEqual([]);
});

test("retries a superseded attempt beyond MAX_ATTEMPTS", async () => {
  const { error, delaysMs } = await runOperation(async (attemptNumber) => {
    if (attemptNumber <= MAX_ATTEMPTS) throw new SupersededError();
  });
  expect(error).toBeUndefined();
  expect(delaysMs).toHaveLength(MAX_ATTEMPTS);
});

test("leaves the retry to Temporal when the store is unavailable", async () => {
  const storeError = new StoreUnavailableError("PostgreSQL", new Error("connection refused"));
  expect(await runOperation(() => Promise.reject(storeError))).toEqual({ error: storeError, delaysMs: [] });
});

test("leaves the retry to Temporal when the engine is unavailable", async () => {
  const pingError = new Error("connection refused");
  const result = await runOperation(
    () => Promise.reject(new Error("unexpected")),
    () => Promise.reject(pingError),
  );
  expect(result).toEqual({ error: pingError, delaysMs: [] });
});

test("does not fail the session for an error that follows a cancellation", async () => {
  const reason = new Error("cancelled");
  const { error } = await runOperation(async () => {
    mockCancellation.abort(reason);
    throw new SessionFailureError("command_failed", "killed");
  });
  expect(error).toBe(reason);
  expect(blockNetworkAndFailSession).not.toHaveBeenCalled();
});
