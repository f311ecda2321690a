import { createCipheriv, createDecipheriv, createHash, createHmac, randomBytes, timingSafeEqual } from "node:crypto";

export const CIPHER = "aes-256-gcm";
export const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const KEY_ID_BYTES = 4;
const FORMAT_VERSION = 1;

// An encrypted value is: format version (1 byte), key ID, nonce, authentication tag, ciphertext of the value's JSON.
const KEY_ID_OFFSET = 1;
const NONCE_OFFSET = KEY_ID_OFFSET + KEY_ID_BYTES;
const TAG_OFFSET = NONCE_OFFSET + NONCE_BYTES;
const CIPHERTEXT_OFFSET = TAG_OFFSET + TAG_BYTES;

/** Identifies where an encrypted value is stored. Decryption fails with any other associated data. */
export type AssociatedData = readonly [tenant: string, object: string, field: string];

/** Returns the SHA-256 digest of `value`. */
export const sha256 = (value: string | Buffer) => createHash("sha256").update(value).digest();

/** Returns `byteCount` cryptographically random bytes in hexadecimal. */
export const generateRandomHex = (byteCount = 8) => randomBytes(byteCount).toString("hex");

/** Compares two secrets in constant time. */
export const isSameSecret = (left: string, right: string) => timingSafeEqual(sha256(left), sha256(right));

/**
 * Returns the HMAC-SHA256 of `value`'s JSON in hexadecimal. The order of object keys does not affect the result.
 * Results are stored, so the canonical form must not change.
 */
export function computeKeyedHash(key: string, value: unknown): string {
  const canonicalJson = JSON.stringify(value, (_, nested: unknown) =>
    nested && typeof nested === "object" && !Array.isArray(nested)
      ? Object.fromEntries(Object.entries(nested).sort(([left], [right]) => (left < right ? -1 : 1)))
      : nested,
  );
  return createHmac("sha256", key).update(canonicalJson).digest("hex");
}

const encodeAssociatedData = (associatedData: AssociatedData) => Buffer.from(JSON.stringify(associatedData));

/** Encrypts JSON values with the primary (first) key, and decrypts them with any key. */
export class Keyring {
  readonly #keys: { id: Buffer; key: Buffer }[];

  constructor(keys: readonly Buffer[]) {
    this.#keys = keys.map((key) => ({ id: sha256(key).subarray(0, KEY_ID_BYTES), key }));
  }

  /** The leading bytes of every value that the primary key encrypted: the format version and the key ID. */
  get primaryKeyPrefix(): Buffer {
    return Buffer.concat([Buffer.of(FORMAT_VERSION), this.#keys[0]?.id ?? Buffer.alloc(0)]);
  }

  encrypt(value: unknown, associatedData: AssociatedData): Buffer {
    const [primary] = this.#keys;
    if (!primary) throw new Error("BERTH_ENCRYPTION_KEYS is not set. Set it, or use berth dev, which generates a key.");
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, primary.key, nonce).setAAD(encodeAssociatedData(associatedData));
    const ciphertext = Buffer.concat([cipher.update(JSON.stringify(value)), cipher.final()]);
    return Buffer.concat([this.primaryKeyPrefix, nonce, cipher.getAuthTag(), ciphertext]);
  }

  /** Throws if the key is missing, `encrypted` was modified, or `associatedData` differs from that of `encrypt`. */
  decrypt(encrypted: Uint8Array, associatedData: AssociatedData): unknown {
    const keyId = encrypted.subarray(KEY_ID_OFFSET, NONCE_OFFSET);
    const entry = this.#keys.find(({ id }) => encrypted[0] === FORMAT_VERSION && id.equals(keyId));
    if (!entry) throw new Error("BERTH_ENCRYPTION_KEYS lacks the key with which this database was encrypted.");
    const decipher = createDecipheriv(CIPHER, entry.key, encrypted.subarray(NONCE_OFFSET, TAG_OFFSET))
      .setAAD(encodeAssociatedData(associatedData))
      .setAuthTag(encrypted.subarray(TAG_OFFSET, CIPHERTEXT_OFFSET));
    const plaintext = Buffer.concat([decipher.update(encrypted.subarray(CIPHERTEXT_OFFSET)), decipher.final()]);
    return JSON.parse(plaintext.toString());
  }
}
