/** The DNS server for limited sandboxes. */
import { createSocket } from "node:dgram";
import { once } from "node:events";
import dnsPacket from "dns-packet";
import { normalizeHost } from "../../core/network/host-rules.ts";
import { GATEWAY_ADDRESS } from "../../core/protocols/gateway.ts";
import type { SandboxFilterState } from "./sandbox-state.ts";

const RCODE = { NOERROR: 0, SERVFAIL: 2, NXDOMAIN: 3 };
const MAX_MESSAGE_BYTES = 512;
const TTL_SECONDS = 5;

/** Resolves an allowed name. No other part of a query is sent upstream, so a query cannot carry data out. */
async function resolveQuestion(
  sandbox: SandboxFilterState,
  { name, type }: dnsPacket.Question,
): Promise<{ rcode: number; addresses?: string[] }> {
  const host = normalizeHost(name);
  if (!host || !sandbox.allowList.allows(host)) {
    // These are not reported: clients send AAAA along with A and PTR for their own addresses, and apt tries SRV first.
    const isAuxiliaryQuery =
      type === "AAAA" ||
      type === "PTR" ||
      (type === "SRV" && sandbox.allowList.allows(host?.replace(/^_\w+\._tcp\./, "") ?? ""));
    if (host && !isAuxiliaryQuery) sandbox.reportDenial({ host, port: null, reason: "not_allowed" });
    return { rcode: RCODE.NXDOMAIN };
  }
  if (type !== "A") return { rcode: RCODE.NOERROR };
  try {
    const addresses = (await sandbox.resolveAllowedAddresses(host, null)) ?? [];
    return { rcode: addresses.length > 0 ? RCODE.NOERROR : RCODE.NXDOMAIN, addresses };
  } catch {
    return { rcode: RCODE.SERVFAIL };
  }
}

/** Returns the encoded response to a DNS query. Rejects unless `message` is a well-formed query with one question. */
export async function answerDnsQuery(sandbox: SandboxFilterState, message: Buffer): Promise<Buffer> {
  if (message.length > MAX_MESSAGE_BYTES)
    throw new Error(`DNS message has ${message.length} bytes; the maximum is ${MAX_MESSAGE_BYTES}`);
  const { id, type, questions = [] } = dnsPacket.decode(message);
  const [question] = questions;
  if (type !== "query" || !question || questions.length > 1)
    throw new Error(`expected a DNS query with 1 question, got a ${type} with ${questions.length}`);
  const { rcode, addresses = [] } = await resolveQuestion(sandbox, question);
  const flags = dnsPacket.RECURSION_DESIRED | dnsPacket.RECURSION_AVAILABLE | rcode;
  const answers = addresses.map((data) => ({ type: "A" as const, name: question.name, ttl: TTL_SECONDS, data }));
  const response = { id, type: "response" as const, flags, questions, answers };
  // Drop answers instead of setting the TC flag, which would make the client retry over TCP. TCP is not served.
  while (answers.length > 1 && dnsPacket.encodingLength(response) > MAX_MESSAGE_BYTES) answers.pop();
  return dnsPacket.encode(response);
}

/** Listens on UDP port 53. Ignores malformed queries, and queries from addresses that `findSandbox` does not know. */
export async function startDnsServer(findSandbox: (address: string) => SandboxFilterState | undefined): Promise<void> {
  const socket = createSocket("udp4", (message, { address, port }) => {
    const sandbox = findSandbox(address);
    if (!sandbox) return;
    answerDnsQuery(sandbox, message)
      .then((response) => socket.send(response, port, address, () => {}))
      .catch(() => {});
  });
  await once(socket.bind(53, GATEWAY_ADDRESS), "listening");
}
