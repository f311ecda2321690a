import { createAddressFilter } from "../../../platform/network/address-ranges.ts";
import { isWebhookAddressAllowed, type WebhookAddressRules } from "../../../platform/network/webhook-addresses.ts";
import { fc } from "../../support/fast-check.ts";

const DEFAULT_RULES: WebhookAddressRules = { allowed: [], denied: [], serviceAddresses: [], servicePorts: [] };

const isAllowed = (address: string, rules: Partial<WebhookAddressRules> = {}, port = 443) =>
  isWebhookAddressAllowed({ ...DEFAULT_RULES, ...rules }, address, port);

/** Builds an arbitrary for the IPv4 addresses that start with one of the two-octet `prefixes`. */
const buildAddressArbitrary = (...prefixes: string[]) =>
  fc.tuple(fc.constantFrom(...prefixes), fc.nat(255), fc.nat(255)).map((parts) => parts.join("."));

const privateAddressArbitrary = buildAddressArbitrary("10.1", "172.20", "192.168", "169.254", "100.64");
const loopbackAddressArbitrary = buildAddressArbitrary("127.0", "127.9");

test("allows a public address by default", () => {
  expect(isAllowed("11.0.0.1")).toBe(true);
});

test("by default, allows no address that is blocked for sandboxes", async () => {
  const isAllowedForSandbox = createAddressFilter({ denied: [], allowed: [] });
  await fc.assert(fc.property(fc.ipV4(), (address) => isAllowedForSandbox(address) || !isAllowed(address)));
});

describe("a private or link-local address", () => {
  test("is blocked by default", async () => {
    await fc.assert(fc.property(privateAddressArbitrary, (address) => !isAllowed(address)));
  });

  test("is allowed if it is in an allowed range", async () => {
    await fc.assert(
      fc.property(privateAddressArbitrary, (address) => isAllowed(address, { allowed: [`${address}/16`] })),
    );
  });
});

describe("an allow rule does not override", () => {
  const buildAllowAllRules = (address: string) => ({ allowed: [address, "0.0.0.0/0"] });

  test("a deny rule", async () => {
    await fc.assert(
      fc.property(
        fc.oneof(fc.ipV4(), privateAddressArbitrary, loopbackAddressArbitrary),
        (address) => !isAllowed(address, { ...buildAllowAllRules(address), denied: [address] }),
      ),
    );
  });

  test("the block on the addresses of Berth's services", async () => {
    await fc.assert(
      fc.property(
        privateAddressArbitrary,
        (address) => !isAllowed(address, { ...buildAllowAllRules(address), serviceAddresses: [address] }),
      ),
    );
  });

  test("the block on reserved ranges", async () => {
    await fc.assert(
      fc.property(
        buildAddressArbitrary("0.0", "198.19", "224.0", "255.255"),
        (address) => !isAllowed(address, buildAllowAllRules(address)),
      ),
    );
  });
});

describe("a loopback address", () => {
  const SERVICE_PORT = 8710;
  const buildExactRules = (address: string) => ({ allowed: [address], servicePorts: [SERVICE_PORT] });

  test("is allowed by a rule for exactly that address", async () => {
    await fc.assert(
      fc.property(loopbackAddressArbitrary, (address) => isAllowed(address, buildExactRules(address), 3000)),
    );
  });

  test("is not allowed by a range", async () => {
    await fc.assert(
      fc.property(loopbackAddressArbitrary, (address) => !isAllowed(address, { allowed: ["127.0.0.0/8"] }, 3000)),
    );
  });

  test("is blocked on the port of one of Berth's services", async () => {
    await fc.assert(
      fc.property(loopbackAddressArbitrary, (address) => !isAllowed(address, buildExactRules(address), SERVICE_PORT)),
    );
  });
});
