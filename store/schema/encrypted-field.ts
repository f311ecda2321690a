import type { StoredFormat } from "../../core/stored/format.ts";
import type { Keyring } from "../../platform/crypto.ts";

declare const valueType: unique symbol;

/** The ciphertext of a `Value`, as a database column holds it. */
export type Encrypted<Value> = Uint8Array & { readonly [valueType]: Value };

/** The object to which an encrypted value belongs. `tenant` is empty for an object of the whole installation. */
export interface EncryptionOwner {
  tenant: string;
  id: string;
}

/**
 * Encrypts and decrypts one field of one kind of object, through its stored format. The associated data is
 * `[tenant, id, name]`, so a ciphertext that is copied to another object or field cannot be decrypted.
 *
 * Each encrypted column must also be listed in `ENCRYPTED_COLUMNS`, for key rotation.
 */
export class EncryptedField<Value> {
  readonly #name: string;
  readonly #format: StoredFormat<Value>;

  /** @param name Part of the associated data, so it can never change. */
  constructor(name: string, format: StoredFormat<Value>) {
    this.#name = name;
    this.#format = format;
  }

  encrypt(keyring: Keyring, { tenant, id }: EncryptionOwner, value: Value): Encrypted<Value> {
    const ciphertext: Uint8Array = keyring.encrypt(this.#format.encode(value), [tenant, id, this.#name]);
    return ciphertext as Encrypted<Value>;
  }

  decrypt(keyring: Keyring, { tenant, id }: EncryptionOwner, ciphertext: Uint8Array): Value {
    return this.#format.decode(keyring.decrypt(ciphertext, [tenant, id, this.#name]));
  }
}
