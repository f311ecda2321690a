/** Stored formats of hosts and their workers. */
import { z } from "zod";
import { StoredFormat } from "./format.ts";

export const hostCapabilitySchema = z.union([
  z.enum(["docker", "docker+disk"]),
  z.templateLiteral([z.enum(["local:", "ssh:"]), z.string()]),
]);

export const hostCapabilitiesFormat = new StoredFormat("host capabilities", z.array(hostCapabilitySchema));

/** The bearer token of a worker's RPC server. */
export const workerTokenFormat = new StoredFormat("worker token", z.string());
