import { Keyring } from "../../../platform/crypto.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";

const OLD_KEY = Buffer.alloc(32, 1);
const NEW_KEY = Buffer.alloc(32, 2);
const ASSOCIATED_DATA = ["tenant", "object", "field"];
const AUTHENTICATION_ERROR = "unable to authenticate data";
const MISSING_KEY_ERROR = "BERTH_ENCRYPTION_KEYS lacks the key";

// The offsets of the stored format: version and key ID, nonce, authentication tag, ciphertext.
const NONCE_OFFSET = 5;
const CIPHERTEXT_OFFSET = 33;

const keyring = new Keyring([OLD_KEY]);

// Commas and quotes would collide if the three fields were joined without escaping.
const fieldArbitrary = buildTextArbitrary(["a", ",", '"'], { maxLength: 1 });
const associatedDataArbitrary = fc.tuple(fieldArbitrary, fieldArbitrary, fieldArbitrary);

test("decrypts a value with the associated data that it was encrypted with", async () => {
  await fc.assert(
    fc.property(fc.jsonValue(), associatedDataArbitrary, (value, associatedData) => {
      const decrypted = keyring.decrypt(keyring.encrypt(value, associatedData), associatedData);
      expect(JSON.stringify(decrypted)).toBe(JSON.stringify(value));
    }),
  );
});

test("rejects different associated data", async () => {
  await fc.assert(
    fc.property(fc.jsonValue(), associatedDataArbitrary, associatedDataArbitrary, (value, original, other) => {
      fc.pre(original.some((field, index) => field !== other[index]));
      expect(() => keyring.decrypt(keyring.encrypt(value, original), other)).toThrow(AUTHENTICATION_ERROR);
    }),
  );
});

test("rejects a value with a flipped bit at any offset", () => {
  const encrypted = keyring.encrypt("test-secret", ASSOCIATED_DATA);
  for (const offset of encrypted.keys()) {
    const modified = Buffer.from(encrypted.with(offset, encrypted[offset] ^ 1));
    const expectedError = offset < NONCE_OFFSET ? MISSING_KEY_ERROR : AUTHENTICATION_ERROR;
    expect(() => keyring.decrypt(modified, ASSOCIATED_DATA)).toThrow(expectedError);
  }
});

test("rejects a value that is truncated to any length", () => {
  const getExpectedError = (length) => {
    if (length < NONCE_OFFSET) return MISSING_KEY_ERROR;
    if (length === NONCE_OFFSET) return "Invalid initialization vector";
    return length < CIPHERTEXT_OFFSET ? "Invalid authentication tag length" : AUTHENTICATION_ERROR;
  };
  const encrypted = keyring.encrypt("test-secret", ASSOCIATED_DATA);
  for (const length of encrypted.keys())
    expect(() => keyring.decrypt(encrypted.subarray(0, length), ASSOCIATED_DATA)).toThrow(getExpectedError(length));
});

describe("after key rotation", () => {
  const rotatedKeyring = new Keyring([NEW_KEY, OLD_KEY]);

  test("decrypts values that the old key encrypted", () => {
    expect(rotatedKeyring.decrypt(keyring.encrypt("old", ASSOCIATED_DATA), ASSOCIATED_DATA)).toBe("old");
  });

  test("encrypts with the new key", () => {
    const encrypted = rotatedKeyring.encrypt("new", ASSOCIATED_DATA);
    expect(new Keyring([NEW_KEY]).decrypt(encrypted, ASSOCIATED_DATA)).toBe("new");
    expect(() => keyring.decrypt(encrypted, ASSOCIATED_DATA)).toThrow(MISSING_KEY_ERROR);
  });
});
