import { once } from "node:events";
import { Duplex, PassThrough } from "node:stream";
import { connect } from "node:tls";
import { normalizeHost } from "../../../core/network/host-rules.ts";
import { type ConnectionPreamble, MAX_PREAMBLE_BYTES, parsePreamble } from "../../../gateway/filter/preamble.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";
import { measureCpuMs } from "../cpu-time.ts";
import { buildByteWritesArbitrary, corruptBytes } from "./byte-corruption.ts";

const HOST = "allowed.test";

const splitPointsArbitrary = fc.array(fc.nat(), { maxLength: 12 });

/** Returns the sorted end offsets of the chunks that result from splitting `bytes`. Split points wrap around. */
const listChunkEndOffsets = (bytes: Buffer, splitPoints: number[]) =>
  [...new Set([...splitPoints.map((point) => (point % bytes.length) + 1), bytes.length])].sort((a, b) => a - b);

/** Parses the data received so far after each chunk, as the filter does, and returns the first complete result. */
function parseInChunks(bytes: Buffer, splitPoints: number[]): ConnectionPreamble {
  const results = listChunkEndOffsets(bytes, splitPoints).map((end) => parsePreamble(bytes.subarray(0, end)));
  return results.find(({ kind }) => kind !== "incomplete") ?? { kind: "incomplete" };
}

describe("TLS", () => {
  const RECORD_HEADER_BYTES = 5;

  /** Returns the first record that Node.js's TLS client writes to an in-memory stream. */
  async function captureClientHello(servername: string): Promise<Buffer> {
    const output = new PassThrough();
    const client = connect({ socket: Duplex.from({ readable: new PassThrough(), writable: output }), servername });
    const [record] = await once(output, "data");
    client.on("error", () => {}).destroy();
    return record;
  }

  function splitIntoRecords(handshakeMessage: Buffer, splitPoints: number[]): Buffer {
    const records = listChunkEndOffsets(handshakeMessage, splitPoints).flatMap((end, index, endOffsets) => {
      const fragment = handshakeMessage.subarray(endOffsets[index - 1] ?? 0, end);
      return [Buffer.of(22, 3, 1, fragment.length >> 8, fragment.length & 255), fragment];
    });
    return Buffer.concat(records);
  }

  let clientHello: Buffer;
  beforeAll(async () => {
    clientHello = await captureClientHello(HOST);
  });

  test("extracts the server name for any record and packet boundaries", async () => {
    await fc.assert(
      fc.property(splitPointsArbitrary, splitPointsArbitrary, (recordSplitPoints, packetSplitPoints) => {
        const records = splitIntoRecords(clientHello.subarray(RECORD_HEADER_BYTES), recordSplitPoints);
        expect(parseInChunks(records, packetSplitPoints)).toEqual({ kind: "tls", host: HOST });
      }),
    );
  });

  test("extracts from a corrupted ClientHello only a valid host that occurs in its bytes", async () => {
    const writesArbitrary = buildByteWritesArbitrary({ minLength: 1, maxLength: 6 });
    let extractedHostCount = 0;
    await fc.assert(
      fc.property(writesArbitrary, splitPointsArbitrary, (writes, splitPoints) => {
        const bytes = corruptBytes(clientHello, writes);
        const preamble = parseInChunks(bytes, splitPoints);
        if (!("host" in preamble) || preamble.host === undefined) return;
        extractedHostCount++;
        expect(bytes.toString("latin1").toLowerCase()).toContain(preamble.host);
        expect(normalizeHost(preamble.host)).toBe(preamble.host);
      }),
      { numRuns: 3000 },
    );
    expect(extractedHostCount).toBeGreaterThan(100);
  });
});

describe("HTTP", () => {
  test("extracts the host, head length and body length for any packet boundaries", async () => {
    const requestArbitrary = fc.record({
      method: fc.constantFrom("GET", "POST", "OPTIONS", "PROPFIND", "MKCALENDAR"),
      authority: fc.constantFrom(HOST, "Allowed.Test.", `${HOST}:8080`),
      body: buildTextArbitrary(["x", "\r\n", "Host: b"]),
    });
    await fc.assert(
      fc.property(requestArbitrary, splitPointsArbitrary, ({ method, authority, body }, splitPoints) => {
        const head = `${method} /a?b HTTP/1.1\r\nhOsT: ${authority}\r\nContent-Length: ${body.length}\r\n\r\n`;
        const expected = { kind: "http", host: HOST, length: head.length, bodyBytes: body.length };
        expect(parseInChunks(Buffer.from(head + body), splitPoints)).toMatchObject(expected);
      }),
    );
  });

  describe("a request with ambiguous hosts, framing or connection headers", () => {
    const targetArbitrary = fc.constantFrom(
      "/",
      "*",
      `http://${HOST}/`,
      "http://other.test/",
      `http://${HOST}@other.test/`,
      "other.test:80",
    );
    const headerArbitrary = fc.constantFrom(
      ...[`Host: ${HOST}`, "Host: other.test", "host:other.test", "Host : other.test", " Host: other.test"],
      ...["X: a\nHost: other.test", "X: a\rHost: other.test", `Host: ${HOST}, other.test`, "X: a", "Upgrade: h2c"],
      ...["Connection: keep-alive", "Content-Length: 1", "Content-Length: -1", "Transfer-Encoding: chunked"],
    );
    const preambleArbitrary = fc
      .tuple(targetArbitrary, fc.array(headerArbitrary, { maxLength: 3 }), fc.nat(3), splitPointsArbitrary)
      .map(([target, headers, hostHeaderIndex, splitPoints]) => {
        const lines = [`GET ${target} HTTP/1.1`, ...headers.toSpliced(hostHeaderIndex, 0, `Host: ${HOST}`), "", ""];
        return parseInChunks(Buffer.from(lines.join("\r\n")), splitPoints);
      });

    let preambles: ConnectionPreamble[];
    let forwardedRequests: { host: string; head: string }[];

    beforeAll(async () => {
      preambles = await fc.sample(preambleArbitrary, { numRuns: 2000 });
      forwardedRequests = preambles.flatMap((preamble) =>
        preamble.kind === "http" ? { host: preamble.host, head: preamble.head.toString("latin1") } : [],
      );
      expect(forwardedRequests.length).toBeGreaterThan(100);
    });

    test("is never classified as TLS or incomplete", () => {
      expect(preambles.filter(({ kind }) => kind === "tls" || kind === "incomplete")).toEqual([]);
    });

    test("is forwarded only with exactly one host", () => {
      for (const { host, head } of forwardedRequests) {
        expect(host).toBe(HOST);
        expect(head.match(/^host:/gim)).toHaveLength(1);
        expect(head).not.toContain("other.test");
      }
    });

    test("is never forwarded with both Content-Length and Transfer-Encoding", () => {
      const hasBothHeaders = (head: string) => /^content-length:/im.test(head) && /^transfer-encoding:/im.test(head);
      expect(forwardedRequests.filter(({ head }) => hasBothHeaders(head))).toEqual([]);
    });

    test("is forwarded only as the last request of its connection", () => {
      for (const { head } of forwardedRequests) {
        expect(head).not.toMatch(/h2c|keep-alive/);
        expect(head).toMatch(/\r\nConnection: close\r\n\r\n$/);
      }
    });
  });
});

test("parses a repetitive preamble of the maximum size within 250 ms of CPU time", () => {
  const oneByteTlsRecord = "\x16\x03\x01\x00\x01\x01";
  const slowInputs = [];
  for (const prefix of ["", "GET ", "GET / HTTP/1.1\r\n", "GET / HTTP/1.1\r\nHost: ", oneByteTlsRecord]) {
    for (const padding of ["\r", "\n", "\r\n", " ", "A", ":", ":1", "a.", "a:\r\n", " HTTP/1.1", oneByteTlsRecord]) {
      for (const suffix of ["x", "\r\n\r\n"]) {
        const bytes = Buffer.from(prefix.padEnd(MAX_PREAMBLE_BYTES - 4, padding) + suffix, "latin1");
        const cpuMs = measureCpuMs(() => parsePreamble(bytes));
        if (cpuMs > 250) slowInputs.push({ prefix, padding, suffix, cpuMs });
      }
    }
  }
  expect(slowInputs).toEqual([]);
});
