import packet from "dns-packet";
import type { NetworkDenial } from "../../../core/network/policy.ts";
import { gatewayResponseSchema } from "../../../core/protocols/gateway.ts";
import { answerDnsQuery } from "../../../gateway/filter/dns.ts";
import { SandboxFilterState } from "../../../gateway/filter/sandbox-state.ts";
import { UpstreamResolver } from "../../../gateway/filter/upstream-resolver.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";
import { buildByteWritesArbitrary, corruptBytes } from "./byte-corruption.ts";

/** Handles `datagram` for a sandbox with an empty allow-list, so that no query is ever sent upstream. */
async function handleDatagram(datagram: Buffer) {
  const denials: NetworkDenial[] = [];
  const sandbox = new SandboxFilterState(new UpstreamResolver(), (denial) => denials.push(denial));
  const [result] = await Promise.allSettled([answerDnsQuery(sandbox, datagram)]);
  return { response: result.status === "fulfilled" ? result.value : undefined, denials };
}

describe("a query for a host that is not allowed", () => {
  const queryArbitrary = fc
    .tuple(buildTextArbitrary(["a", "B", "a.b", "-", "_"], { minLength: 1, maxLength: 15 }), fc.nat(65_535))
    .map(([subdomain, id]) => ({
      id,
      type: "query" as const,
      questions: [{ type: "A" as const, name: `${subdomain}.test` }],
    }));

  test("is answered with NXDOMAIN", async () => {
    await fc.assert(
      fc.property(queryArbitrary, async (query) => {
        const { response } = await handleDatagram(packet.encode(query));
        const expected = { ...query, type: "response", rcode: "NXDOMAIN", answers: [] };
        expect(response && packet.decode(response)).toMatchObject(expected);
      }),
    );
  });

  test("is reported as a denial", async () => {
    await fc.assert(
      fc.property(queryArbitrary, async (query) => {
        const { denials } = await handleDatagram(packet.encode(query));
        expect(denials).toEqual([{ host: query.questions[0]?.name.toLowerCase(), port: null, reason: "not_allowed" }]);
      }),
    );
  });
});

describe("a corrupted query or a random datagram", () => {
  const nameTokens = ["a", "B", ".", "-", "1", "*", " ", "é", "x".repeat(62), ".test"];
  const questionArbitrary = fc.record({
    name: buildTextArbitrary(nameTokens, { minLength: 1, maxLength: 4 }),
    type: fc.constantFrom<packet.RecordType>("A", "AAAA", "TXT", "PTR", "NS"),
  });
  const datagramArbitrary = fc.oneof(
    fc
      .tuple(questionArbitrary, buildByteWritesArbitrary({ maxLength: 4 }))
      .map(([question, writes]) =>
        corruptBytes(packet.encode({ id: 7, type: "query", questions: [question] }), writes),
      ),
    fc.uint8Array({ maxLength: 600, size: "max" }).map((bytes) => Buffer.from(bytes)),
  );

  let results: Awaited<ReturnType<typeof handleDatagram>>[];
  let responses: Buffer[];

  beforeAll(async () => {
    results = await Promise.all((await fc.sample(datagramArbitrary, { numRuns: 2000 })).map(handleDatagram));
    responses = results.flatMap(({ response }) => response ?? []);
  });

  test("never gets a response with an answer record", () => {
    const ANSWER_COUNT_OFFSET = 6;
    expect(new Set(responses.map((response) => response.readUInt16BE(ANSWER_COUNT_OFFSET)))).toEqual(new Set([0]));
  });

  test("never gets a response of more than 1024 bytes", () => {
    expect(responses.length).toBeGreaterThan(100);
    expect(Math.max(...responses.map(({ length }) => length))).toBeLessThanOrEqual(1024);
  });

  test("is not reported as a denial if it gets no response", () => {
    const droppedResults = results.filter(({ response }) => !response);
    expect(droppedResults.length).toBeGreaterThan(100);
    expect(droppedResults.flatMap(({ denials }) => denials)).toEqual([]);
  });

  test("produces only denials that match the gateway protocol's schema", () => {
    const denials = results
      .flatMap((result) => result.denials)
      .map((denial) => ({ ...denial, sandboxId: "sbx", sequence: 1, ageMs: 0 }));
    expect(denials.length).toBeGreaterThan(10);
    expect(gatewayResponseSchema.safeParse({ id: 1, denials }).error).toBeUndefined();
  });
});
