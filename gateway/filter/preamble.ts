/** Parses the first bytes of a connection to find the host that the client requests. */
import { normalizeHost } from "../../core/network/host-rules.ts";

export const MAX_PREAMBLE_BYTES = 64 * 1024;

/** The result of parsing the first bytes of a connection. `other` is any protocol but TLS and HTTP/1. */
export type ConnectionPreamble =
  /** `host` is undefined if the ClientHello has no server name. */
  | { kind: "tls"; host: string | undefined }
  /** `head` replaces the first `length` bytes. `bodyBytes` can follow it, which is infinite if the size is unknown. */
  | { kind: "http"; host: string; head: Buffer; length: number; bodyBytes: number }
  | { kind: "other" | "malformed" | "incomplete" };

const MALFORMED: ConnectionPreamble = { kind: "malformed" };
const INCOMPLETE: ConnectionPreamble = { kind: "incomplete" };

const HANDSHAKE_RECORD_TYPE = 22;
const RECORD_HEADER_BYTES = 5;
const HANDSHAKE_HEADER_BYTES = 4;
const CLIENT_HELLO_TYPE = 1;
const SERVER_NAME_EXTENSION = 0;

/** Reads big-endian fields from a buffer. Each method throws a RangeError if too few bytes remain. */
class ByteReader {
  #remaining: Buffer;

  constructor(bytes: Buffer) {
    this.#remaining = bytes;
  }

  get isEmpty(): boolean {
    return this.#remaining.length === 0;
  }

  readBytes(length: number): Buffer {
    if (length > this.#remaining.length)
      throw new RangeError(`cannot read ${length} bytes: ${this.#remaining.length} remain`);
    const bytes = this.#remaining.subarray(0, length);
    this.#remaining = this.#remaining.subarray(length);
    return bytes;
  }

  readUint(widthBytes: number): number {
    return this.readBytes(widthBytes).readUIntBE(0, widthBytes);
  }

  readLengthPrefixed(prefixBytes: number): Buffer {
    return this.readBytes(this.readUint(prefixBytes));
  }
}

function readServerNames(clientHello: ByteReader): string[] {
  // Skip the version and the random value, and then the session ID, cipher suites and compression methods.
  clientHello.readBytes(2 + 32);
  for (const prefixBytes of [1, 2, 1]) clientHello.readLengthPrefixed(prefixBytes);
  const names: string[] = [];
  const extensions = new ByteReader(clientHello.isEmpty ? Buffer.alloc(0) : clientHello.readLengthPrefixed(2));
  while (!extensions.isEmpty) {
    const type = extensions.readUint(2);
    const body = new ByteReader(extensions.readLengthPrefixed(2));
    if (type !== SERVER_NAME_EXTENSION) continue;
    const nameList = new ByteReader(body.readLengthPrefixed(2));
    while (!nameList.isEmpty) {
      nameList.readBytes(1);
      names.push(nameList.readLengthPrefixed(2).toString("latin1"));
    }
  }
  return names;
}

/** Parses a TLS ClientHello, which can be fragmented over several records. */
function parseTlsPreamble(bytes: Buffer): ConnectionPreamble {
  const fragments: Buffer[] = [];
  let expectedBytes = Number.POSITIVE_INFINITY;
  for (let offset = 0, receivedBytes = 0; receivedBytes < expectedBytes;) {
    const start = offset + RECORD_HEADER_BYTES;
    if (bytes.length < start) return INCOMPLETE;
    const end = start + bytes.readUInt16BE(offset + 3);
    if (bytes[offset] !== HANDSHAKE_RECORD_TYPE || end === start) return MALFORMED;
    if (bytes.length < end) return INCOMPLETE;
    fragments.push(bytes.subarray(start, end));
    receivedBytes += end - start;
    offset = end;
    if (receivedBytes >= HANDSHAKE_HEADER_BYTES && expectedBytes === Number.POSITIVE_INFINITY)
      expectedBytes = HANDSHAKE_HEADER_BYTES + Buffer.concat(fragments).readUIntBE(1, 3);
  }
  try {
    const message = new ByteReader(Buffer.concat(fragments));
    if (message.readUint(1) !== CLIENT_HELLO_TYPE) return MALFORMED;
    const [name, ...extraNames] = readServerNames(new ByteReader(message.readLengthPrefixed(3)));
    const host = name === undefined ? undefined : normalizeHost(name);
    // With two names, the server could use the one that the filter did not check.
    return extraNames.length > 0 || (name !== undefined && !host) ? MALFORMED : { kind: "tls", host };
  } catch {
    return MALFORMED;
  }
}

const parseAuthorityHost = (authority: string) => normalizeHost(authority.replace(/:\d*$/, ""));

const isHeaderNamed = (line: string, name: string) => line.toLowerCase().startsWith(`${name}:`);

/**
 * Parses an HTTP/1 request head and rewrites it with `Connection: close`, because a second request on the connection
 * could name another host on the same server.
 */
function parseHttpPreamble(text: string): ConnectionPreamble {
  const length = text.indexOf("\r\n\r\n") + 4;
  if (length < 4) return /(^|[^\r])\n/.test(text) ? MALFORMED : INCOMPLETE;
  const [requestLine = "", ...headers] = text.slice(0, length - 4).split("\r\n");
  const target = /^[A-Za-z-]+ ([!-~\x80-\xff]+) HTTP\/1\.[01]$/.exec(requestLine)?.[1];
  if (!target || !headers.every((line) => /^[\w!#$%&'*+.^`|~-]+:[\t -~\x80-\xff]*$/.test(line))) return MALFORMED;
  const getHeaderValues = (name: string) =>
    headers.filter((line) => isHeaderNamed(line, name)).map((line) => line.slice(name.length + 1).trim());

  const hosts = getHeaderValues("host");
  const host = parseAuthorityHost(hosts[0] ?? "");
  // The host in an absolute-form target overrides the Host header, so the two must match.
  const isTargetOnHost =
    /^[/*]/.test(target) || parseAuthorityHost(/^http:\/\/([^/?]*)/i.exec(target)?.[1] ?? "") === host;
  if (!host || hosts.length > 1 || !isTargetOnHost) return MALFORMED;
  const contentLengths = getHeaderValues("content-length");
  if (contentLengths.length > 1 || !/^\d{1,15}$/.test(contentLengths[0] ?? "0")) return MALFORMED;

  const isUpgrade = getHeaderValues("upgrade").some((protocol) => protocol.toLowerCase() === "websocket");
  const isChunked = getHeaderValues("transfer-encoding").length > 0;
  if (isChunked && contentLengths.length > 0) return MALFORMED;
  const forwardedHeaders = headers.filter(
    (line) => !isHeaderNamed(line, "connection") && (isUpgrade || !isHeaderNamed(line, "upgrade")),
  );
  const connectionHeader = `Connection: ${isUpgrade ? "Upgrade, close" : "close"}`;
  const head = [requestLine, ...forwardedHeaders, connectionHeader, "", ""].join("\r\n");
  const bodyBytes = isUpgrade || isChunked ? Number.POSITIVE_INFINITY : Number(contentLengths[0] ?? 0);
  return { kind: "http", host, head: Buffer.from(head, "latin1"), length, bodyBytes };
}

/** Matches a prefix of a request line: a method, optionally followed by the start of a target. */
const REQUEST_LINE_PREFIX = /^([A-Z-]{0,20} ?$|[A-Z-]{3,20} [/*h])/;

/** Parses the bytes that a client has sent so far. Returns `incomplete` if more are needed to decide. */
export function parsePreamble(bytes: Buffer): ConnectionPreamble {
  if (bytes[0] === HANDSHAKE_RECORD_TYPE && (bytes.length < 2 || bytes[1] === 3)) return parseTlsPreamble(bytes);
  const text = bytes.toString("latin1", 0, MAX_PREAMBLE_BYTES);
  const trimmedText = text.replace(/^[\r\n]+/, "");
  const firstLineEnd = trimmedText.indexOf("\n");
  // Until the first line is complete, the text can still be an HTTP request.
  if (firstLineEnd < 0) return REQUEST_LINE_PREFIX.test(trimmedText) ? INCOMPLETE : { kind: "other" };
  const firstLine = trimmedText.slice(0, firstLineEnd).trimEnd();
  return / HTTP\/1\.\d$/i.test(firstLine) ? parseHttpPreamble(text) : { kind: "other" };
}
