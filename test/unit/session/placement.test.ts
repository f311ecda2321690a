import { chooseHost, type PlacementCandidate } from "../../../core/session/placement.ts";
import { fc } from "../../support/fast-check.ts";

const hostsArbitrary = fc.uniqueArray(
  fc.record<PlacementCandidate>({
    id: fc.constantFrom("a", "b", "c", "d"),
    state: fc.constantFrom("active", "active", "cordoned", "draining"),
    online: fc.boolean(),
    capacity: fc.nat(4),
    sandboxes: fc.nat(4),
  }),
  { selector: ({ id }) => id },
);

const hasFreeCapacity = (host: PlacementCandidate) =>
  host.online && host.state === "active" && host.sandboxes < host.capacity;

const buildHost = (overrides: Partial<PlacementCandidate>): PlacementCandidate => ({
  id: "a",
  state: "active",
  online: true,
  capacity: 2,
  sandboxes: 0,
  ...overrides,
});

test("chooses only an online, active host with free capacity", async () => {
  await fc.assert(
    fc.property(hostsArbitrary, (hosts) => {
      const eligibleHosts = hosts.filter(hasFreeCapacity);
      fc.pre(eligibleHosts.length > 0);
      expect(eligibleHosts.map(({ id }) => ({ hostId: id }))).toContainEqual(chooseHost(hosts, 0));
    }),
  );
});

test("places a session only if the free capacity exceeds the number of sessions queued ahead of it", async () => {
  await fc.assert(
    fc.property(hostsArbitrary, fc.nat(5), (hosts, queuedAheadCount) => {
      const freeCapacity = hosts.filter(hasFreeCapacity).reduce((sum, host) => sum + host.capacity - host.sandboxes, 0);
      expect("hostId" in chooseHost(hosts, queuedAheadCount)).toBe(freeCapacity > queuedAheadCount);
    }),
  );
});

test.each<[string, Partial<PlacementCandidate>[]]>([
  ["no host is online", []],
  ["no host is online", [{ online: false }]],
  ["every host is cordoned or draining", [{ state: "cordoned" }, { state: "draining" }, { online: false }]],
  ["every host is full", [{ sandboxes: 2 }, { state: "cordoned" }]],
])("reports %j for the hosts %j", (expectedReason, hosts) => {
  expect(chooseHost(hosts.map(buildHost), 0)).toEqual({ reason: expect.stringContaining(expectedReason) });
});
