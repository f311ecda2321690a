import { defineMetrics } from "../../../platform/telemetry/metric-definitions.ts";

async function scrapeSamples({ registry }, prefix) {
  return (await registry.metrics()).split("\n").filter((line) => line.startsWith(prefix));
}

test("initializes every series of a counter to zero", async () => {
  expect(await scrapeSamples(defineMetrics(), "berth_pool_lookups_total")).toEqual([
    'berth_pool_lookups_total{status="hit"} 0',
    'berth_pool_lookups_total{status="miss"} 0',
  ]);
});

test("reads the state of several gauges once per scrape", async () => {
  const metrics = defineMetrics();
  const readState = jest.fn(async () => 7);
  metrics.addGauges(readState, [
    { name: "test_single", help: "Test.", getSeries: (count) => count },
    { name: "test_labelled", help: "Test.", label: "phase", getSeries: (count) => [["ready", count]] },
  ]);
  expect(await scrapeSamples(metrics, "berth_test_")).toEqual([
    "berth_test_single 7",
    'berth_test_labelled{phase="ready"} 7',
  ]);
  expect(readState).toHaveBeenCalledTimes(1);
});

test("omits the sample of a gauge that no longer has a value", async () => {
  const metrics = defineMetrics();
  const values = [7, undefined];
  metrics.addGauges(async () => values.shift(), [{ name: "test", help: "Test.", getSeries: (value) => value }]);
  expect(await scrapeSamples(metrics, "berth_test")).toEqual(["berth_test 7"]);
  expect(await scrapeSamples(metrics, "berth_test")).toEqual([]);
});
