import { FAILED_SANDBOX_RETENTION_MS } from "../../../core/limits.ts";
import { getSessionDeadline, type SessionLifetime } from "../../../core/session/lifetime.ts";
import { PHASES } from "../../../core/session/phases.ts";
import { fc } from "../../support/fast-check.ts";

const millisecondsArbitrary = fc.nat(3 * FAILED_SANDBOX_RETENTION_MS);
const sessionArbitrary = fc.record<SessionLifetime>({
  phase: fc.constantFrom(...PHASES),
  purpose: fc.constant("session"),
  expires_at: millisecondsArbitrary,
  drain_at: fc.option(millisecondsArbitrary),
  halted_at: fc.option(millisecondsArbitrary),
  ready_at: fc.option(millisecondsArbitrary),
  idle_timeout_ms: fc.option(millisecondsArbitrary),
  last_active_at: millisecondsArbitrary,
});

test.each(["expires_at", "drain_at"] as const)("the deadline is never later than %s", async (field) => {
  await fc.assert(
    fc.property(sessionArbitrary, (session) => {
      expect(getSessionDeadline(session).at).toBeLessThanOrEqual(session[field] ?? Infinity);
    }),
  );
});

test.each(["expires_at", "last_active_at"] as const)(
  "increasing %s never makes the deadline earlier",
  async (field) => {
    await fc.assert(
      fc.property(sessionArbitrary, millisecondsArbitrary, (session, incrementMs) => {
        const updatedSession = { ...session, [field]: session[field] + incrementMs };
        expect(getSessionDeadline(updatedSession).at).toBeGreaterThanOrEqual(getSessionDeadline(session).at);
      }),
    );
  },
);

test.each([
  ["idle", "ready"],
  ["failed", "failed"],
])("the termination reason %j applies only in phase %j", async (reason, phase) => {
  await fc.assert(
    fc.property(sessionArbitrary, (session) => {
      fc.pre(session.phase !== phase);
      expect(getSessionDeadline(session).reason).not.toBe(reason);
    }),
  );
});

describe.each(["failed", "uncertain"] as const)("a pooled sandbox in phase %j", (phase) => {
  const FAILED_AT = 5;
  const pooledSandbox = {
    phase,
    purpose: "spare",
    expires_at: 1e9,
    drain_at: null,
    halted_at: FAILED_AT,
    idle_timeout_ms: null,
    last_active_at: 0,
  } as const;

  test("is retained for a 60 s backoff if it was never ready", () => {
    expect(getSessionDeadline({ ...pooledSandbox, ready_at: null }).at).toBe(FAILED_AT + 60_000);
  });

  test("is terminated immediately if it had been ready", () => {
    expect(getSessionDeadline({ ...pooledSandbox, ready_at: 1 }).at).toBe(FAILED_AT);
  });
});
