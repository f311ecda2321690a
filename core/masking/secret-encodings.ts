/** Lists the encodings in which a secret commonly appears in output. All strings are latin1: one character per byte. */

/** A shorter variant would cause false positives. */
const MIN_VARIANT_LENGTH = 8;
/** A longer secret is a key or a document that is already encoded, so its encodings are not generated. */
const MAX_ENCODED_SECRET_LENGTH = 4096;

const formatHexByte = (char: string) => char.charCodeAt(0).toString(16).padStart(2, "0");

function listBase64Encodings(secret: string): string[] {
  // Inside a longer base64 string, the secret has one of three alignments. The first and last characters also depend on
  // the adjacent bytes, so they are removed.
  const alignedEncodings = [0, 1, 2].map((offset) => {
    const endOffset = offset + secret.length;
    return btoa("\0".repeat(offset) + secret).slice(Math.ceil((offset * 4) / 3), Math.floor((endOffset * 4) / 3));
  });
  // `base64` wraps its output at 76 columns, and `openssl` at 64.
  const wrappedLines = [76, 64].flatMap((width) => alignedEncodings[0]?.match(new RegExp(`.{1,${width}}`, "g")) ?? []);
  // If other data precedes the secret, a line break can fall anywhere. Only the fragment that contains it stays
  // unmasked.
  const fragments = alignedEncodings.flatMap((encoding) => encoding.match(/.{16}/g) ?? []);
  const urlSafeEncodings = alignedEncodings.map((encoding) => encoding.replaceAll("+", "-").replaceAll("/", "_"));
  return [btoa(secret), ...alignedEncodings, ...wrappedLines, ...fragments, ...urlSafeEncodings];
}

/** Returns the JSON string escapes of JavaScript, Python, Go and PHP, in that order. */
function listJsonEncodings(secret: string): string[] {
  const escapeAsUnicode = (text: string, pattern: RegExp) =>
    text.replace(pattern, (char) => `\\u${formatHexByte(char).padStart(4, "0")}`);
  const json = JSON.stringify(secret).slice(1, -1);
  const decodedJson = new TextDecoder().decode(Uint8Array.from(json, (char) => char.charCodeAt(0)));
  const asciiJson = escapeAsUnicode(decodedJson, /[^ -~]/g);
  return [json, asciiJson, escapeAsUnicode(json, /[&<>]/g), asciiJson.replaceAll("/", "\\/")];
}

/** Returns the percent-encoded, JSON, shell-quoted and hexadecimal encodings. */
function listEscapedEncodings(secret: string): string[] {
  const percentEncode = (pattern: RegExp) => secret.replace(pattern, (char) => `%${formatHexByte(char).toUpperCase()}`);
  const percentEncoded = percentEncode(/[^\w.~-]/g);
  const hex = secret.replace(/./gs, formatHexByte);
  return [
    percentEncoded,
    percentEncoded.replaceAll("%20", "+"),
    percentEncoded.replace(/%../g, (sequence) => sequence.toLowerCase()),
    percentEncode(/[^\w.~/-]/g),
    percentEncode(/[^\w.~!*'()-]/g),
    ...listJsonEncodings(secret),
    // The quoting of `set -x` and `export -p`.
    secret.replaceAll("'", "'\\''"),
    secret.replace(/["$`\\]/g, "\\$&"),
    hex,
    hex.toUpperCase(),
  ];
}

/**
 * Returns the strings to mask for `secret`: the secret itself, its encodings and each of its lines. Lines are masked
 * separately because tools indent and prefix multi-line output.
 */
export function listSecretEncodings(secret: string): string[] {
  const lines = secret.split(/\r?\n/).map((line) => line.trim());
  const encodings =
    secret.length <= MAX_ENCODED_SECRET_LENGTH ? [...listBase64Encodings(secret), ...listEscapedEncodings(secret)] : [];
  const variants = [...lines, ...encodings].filter((variant) => variant.length >= MIN_VARIANT_LENGTH);
  return [secret, secret.trim(), ...variants].filter(Boolean);
}
