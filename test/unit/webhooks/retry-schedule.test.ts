import { getWebhookRetryDelayMs } from "../../../core/session/webhooks.ts";

const MAX_JITTER = 1;
const DAY_MS = 86_400_000;
const delaysMs = Array.from({ length: 9 }, (_, index) => getWebhookRetryDelayMs(index + 1, MAX_JITTER) ?? Number.NaN);

test("increases the delay after each failed attempt", () => {
  expect(delaysMs).toEqual([...new Set(delaysMs)].sort((a, b) => a - b));
});

test("schedules all nine retries within one day", () => {
  expect(delaysMs.reduce((sum, delayMs) => sum + delayMs)).toBeLessThan(DAY_MS);
});

test("schedules no retry after the tenth attempt", () => {
  expect(getWebhookRetryDelayMs(10, 0)).toBeUndefined();
});
