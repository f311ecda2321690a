/** A mock DNS server that records its queries. */
import { createSocket } from "node:dgram";
import { once } from "node:events";
import packet from "dns-packet";
import { serveRpcMethods } from "./rpc.ts";

const RCODE_NXDOMAIN = 3;

const addressesByName = new Map<string, string[]>();
const queriedNames: string[] = [];

const socket = createSocket("udp4", (message, peer) => {
  const { id, questions = [] } = packet.decode(message);
  const { name = "", type } = questions[0] ?? {};
  queriedNames.push(name);
  const addresses = addressesByName.get(name) ?? addressesByName.get(name.replace(/^[^.]+/, "*"));
  const answers = (type === "A" ? (addresses ?? []) : []).map((data) => ({ type: "A" as const, name, ttl: 0, data }));
  const flags = packet.RECURSION_DESIRED | packet.RECURSION_AVAILABLE | (addresses ? 0 : RCODE_NXDOMAIN);
  socket.send(packet.encode({ id, type: "response", flags, questions, answers }), peer.port, peer.address);
});

const methods = {
  start: async () => void (await once(socket.bind(53), "listening")),
  /** Sets the A records of each name. A name may start with the wildcard `*.`. */
  setRecords(records: Record<string, string[]>) {
    for (const [name, addresses] of Object.entries(records)) addressesByName.set(name, addresses);
  },
  /** Returns the queried names and clears the list. */
  takeQueries: () => queriedNames.splice(0),
};

export type ResolverMethods = typeof methods;
serveRpcMethods(methods);
