import { z } from "zod";
import { metadataFormat } from "../../../core/stored/common.ts";
import { StoredFormat, StoredValueError } from "../../../core/stored/format.ts";
import { Keyring } from "../../../platform/crypto.ts";
import { EncryptedField } from "../../../store/schema/encrypted-field.ts";

const renameDelay = ({ delay, ...rest }) => ({ ...rest, delaySeconds: delay });
const convertDelayToMs = ({ delaySeconds, ...rest }) => ({ ...rest, delayMs: delaySeconds * 1000 });

const version1 = new StoredFormat("timer", z.strictObject({ name: z.string(), delay: z.number().optional() }));
const version2 = new StoredFormat("timer", z.strictObject({ name: z.string(), delaySeconds: z.number() }), [
  renameDelay,
]);
const version3 = new StoredFormat("timer", z.strictObject({ name: z.string(), delayMs: z.number() }), [
  renameDelay,
  convertDelayToMs,
]);

describe("versions", () => {
  test("writes version 1 as the bare value", () => {
    expect(version1.stringify({ name: "a", delay: 2 })).toBe('{"name":"a","delay":2}');
  });

  test("writes a later version in an envelope", () => {
    expect(version2.stringify({ name: "a", delaySeconds: 2 })).toBe(
      '{"$version":2,"value":{"name":"a","delaySeconds":2}}',
    );
  });

  test.each([
    [1, version1.stringify({ name: "a", delay: 2 })],
    [2, version2.stringify({ name: "a", delaySeconds: 2 })],
    [3, version3.stringify({ name: "a", delayMs: 2000 })],
  ])("reads version %d as the current version", (_, text) => {
    expect(version3.parse(text)).toEqual({ name: "a", delayMs: 2000 });
  });

  test("validates the result of a migration", () => {
    expect(() => version2.parse('{"name":"a"}')).toThrow(
      "cannot read stored timer (version 1): delaySeconds: Invalid input: expected number, received undefined",
    );
  });

  test("rejects a newer version", () => {
    expect(() => version1.parse(version2.stringify({ name: "a", delaySeconds: 2 }))).toThrow(
      new StoredValueError(
        "cannot read stored timer (version 2): this release supports up to version 1; upgrade Berth",
      ),
    );
  });

  test("reads metadata with the keys of an envelope as version 1", () => {
    expect(metadataFormat.parse('{"$version":"2","value":"a"}')).toEqual({ $version: "2", value: "a" });
  });
});

describe("errors", () => {
  test.each([
    ["a missing property", "{}", "name: Invalid input: expected string, received undefined"],
    ["a renamed optional property", '{"name":"a","wait":2}', 'Unrecognized key: "wait"'],
    ["a wrong type", '{"name":"a","delay":"test-secret"}', "delay: Invalid input: expected number, received string"],
  ])("names the kind and the cause of %s, without the value", (_, text, cause) => {
    expect(() => version1.parse(text)).toThrow(new StoredValueError(`cannot read stored timer (version 1): ${cause}`));
  });

  test("does not quote text that is not JSON", () => {
    expect(() => version1.parse("test-secret")).toThrow(
      new StoredValueError("cannot read stored timer: the text is not valid JSON"),
    );
  });

  test("rejects a value on write that would be rejected on read", () => {
    expect(() => version1.stringify({ name: "a", wait: 2 })).toThrow(
      new StoredValueError('cannot store timer: Unrecognized key: "wait"'),
    );
  });
});

describe("an encrypted field", () => {
  const keyring = new Keyring([Buffer.alloc(32, 1)]);
  const owner = { tenant: "acme", id: "env_1" };
  const associatedData = ["acme", "env_1", "config"] as const;
  const field = new EncryptedField("config", version1);

  test("encrypts the bare value, with the tenant, the ID and the field name as associated data", () => {
    expect(keyring.decrypt(field.encrypt(keyring, owner, { name: "a" }), associatedData)).toEqual({ name: "a" });
  });

  test("decrypts a Uint8Array, as SQLite returns it", () => {
    const ciphertext = new Uint8Array(keyring.encrypt({ name: "a" }, associatedData));
    expect(field.decrypt(keyring, owner, ciphertext)).toEqual({ name: "a" });
  });

  test("validates the plaintext", () => {
    expect(() => field.decrypt(keyring, owner, keyring.encrypt({ name: "a", wait: 2 }, associatedData))).toThrow(
      'cannot read stored timer (version 1): Unrecognized key: "wait"',
    );
  });
});
