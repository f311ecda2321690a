/** fast-check, configured for the property tests. */
import * as fc from "fast-check";

// A fixed seed makes runs reproducible. Set SEED to generate other cases.
fc.configureGlobal({ seed: Number(process.env.SEED ?? 1), numRuns: 500 });

export { fc };

/** Builds an arbitrary for strings concatenated from `tokens`. A small alphabet hits edge cases that random text misses. */
export const buildTextArbitrary = (
  tokens: readonly string[],
  lengthLimits: { minLength?: number; maxLength?: number } = {},
) => fc.string({ unit: fc.constantFrom(...tokens), size: "max", maxLength: 20, ...lengthLimits });
