import { fc } from "../../support/fast-check.ts";

type ByteWrite = [offset: number, value: number];

/** Builds an arbitrary for the `writes` parameter of `corruptBytes`. */
export const buildByteWritesArbitrary = (lengthLimits: { minLength?: number; maxLength: number }) =>
  fc.array<ByteWrite>(fc.tuple(fc.nat(), fc.nat(255)), lengthLimits);

/** Returns a copy of `bytes` with `writes` applied. Offsets wrap around. */
export function corruptBytes(bytes: Buffer, writes: ByteWrite[]): Buffer {
  const corrupted = Buffer.from(bytes);
  for (const [offset, value] of writes) corrupted[offset % corrupted.length] = value;
  return corrupted;
}
