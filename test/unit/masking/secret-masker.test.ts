import { listSecretEncodings } from "../../../core/masking/secret-encodings.ts";
import { SecretMasker } from "../../../core/masking/secret-masker.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";

const secretsArbitrary = fc.array(buildTextArbitrary(["a", "b", "\n"], { minLength: 1, maxLength: 6 }), {
  maxLength: 3,
});
const chunksArbitrary = fc.array(buildTextArbitrary(["a", "b", "\n", "."], { maxLength: 8 }));

const maskText = (secrets: string[], text: string) => new SecretMasker(secrets).maskChunk(text, { last: true }).text;

function maskStream(secrets: string[], chunks: string[]): string {
  const masker = new SecretMasker(secrets);
  let output = "";
  let unconsumed = "";
  for (const chunk of chunks) {
    const { text, consumed } = masker.maskChunk(unconsumed + chunk);
    output += text;
    unconsumed = (unconsumed + chunk).slice(consumed);
  }
  return output + masker.maskChunk(unconsumed, { last: true }).text;
}

test("produces the same output for any chunk boundaries", async () => {
  await fc.assert(
    fc.property(secretsArbitrary, chunksArbitrary, (secrets, chunks) => {
      expect(maskStream(secrets, chunks)).toBe(maskText(secrets, chunks.join("")));
    }),
  );
});

test("leaves no secret in the output", async () => {
  await fc.assert(
    fc.property(secretsArbitrary, chunksArbitrary, (secrets, chunks) => {
      const output = maskStream(secrets, chunks);
      expect(secrets.filter((secret) => output.includes(secret))).toEqual([]);
    }),
  );
});

test("does not change text that contains no secret", async () => {
  await fc.assert(
    fc.property(secretsArbitrary, chunksArbitrary, (secrets, chunks) => {
      const input = chunks.join("");
      fc.pre(!secrets.flatMap(listSecretEncodings).some((encoding) => input.includes(encoding)));
      expect(maskStream(secrets, chunks)).toBe(input);
    }),
  );
});

test("leaves at most one fragment's length of a token unmasked in line-wrapped base64 with a prefix", () => {
  const token = `made_up_${Array.from({ length: 30 }, (_, index) => index * 37).join("")}`;
  const wrappedBase64 = btoa(`x-access-token:${token}`).replace(/.{76}/g, "$&\n");
  const unmaskedParts = maskText([token], wrappedBase64).replace(btoa("x-access-token:"), "").split("***");
  // One 16-character fragment and the line break inside it.
  expect(Math.max(...unmaskedParts.map(({ length }) => length))).toBeLessThanOrEqual(17);
});

test("masks the suffix of a secret at the start of a chunk that follows dropped output", () => {
  const secret = "made-up-secret";
  for (let offset = 1; offset < secret.length; offset++) {
    const { text } = new SecretMasker([secret]).maskChunk(secret.slice(offset).padEnd(100, "."), { afterGap: true });
    expect(text).toMatch(/^\*\*\*\.+$/);
  }
});
