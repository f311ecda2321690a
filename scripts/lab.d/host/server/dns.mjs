// A DNS server for *.lab.test. It serves only UDP: no response is long enough to make a client retry over TCP.
import { createSocket } from "node:dgram";
import { networkInterfaces } from "node:os";

const HEADER_BYTES = 12;
const TYPE_A = 1;
const NXDOMAIN = 3;
// The question's name, type A, class IN, a TTL of 30 seconds, an address length of 4 bytes.
const A_RECORD = [0xc0, HEADER_BYTES, 0, TYPE_A, 0, 1, 0, 0, 0, 30, 0, 4];

function readQuestion(query) {
  const labels = [];
  let offset = HEADER_BYTES;
  for (; query[offset] > 0; offset += query[offset] + 1) {
    labels.push(query.toString("latin1", offset + 1, offset + 1 + query[offset]));
  }
  const end = offset + 5;
  if (end > query.length) return undefined;
  return { name: labels.join(".").toLowerCase(), type: query.readUInt16BE(offset + 1), end };
}

function buildResponse(query, question, address) {
  const answerCount = address && question.type === TYPE_A ? 1 : 0;
  const headerAndQuestion = Buffer.from(query.subarray(0, question.end));
  headerAndQuestion.set([0x84 | (query[2] & 1), 0x80 | (address ? 0 : NXDOMAIN)], 2);
  headerAndQuestion.set([0, 1, 0, answerCount, 0, 0, 0, 0], 4);
  if (!answerCount) return headerAndQuestion;
  return Buffer.concat([headerAndQuestion, Buffer.from([...A_RECORD, ...address.split(".").map(Number)])]);
}

export function serveDns(forbiddenAddress) {
  const ownAddress = networkInterfaces().eth0.find(({ address }) => address.includes(".")).address;
  const resolveName = (name) => {
    if (name === "forbidden.lab.test") return forbiddenAddress ?? ownAddress;
    return name.endsWith(".lab.test") ? ownAddress : undefined;
  };
  const socket = createSocket("udp4", (query, peer) => {
    const question = readQuestion(query);
    if (!question) return;
    socket.send(buildResponse(query, question, resolveName(question.name)), peer.port, peer.address, () => {});
  });
  return socket.bind(53);
}
