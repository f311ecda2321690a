/**
 * The WebSocket protocol of terminals and forwarded ports. Binary messages carry data; text messages are JSON control
 * messages.
 */
import { z } from "zod";

/** A terminal's number of rows or columns. */
export const terminalDimensionSchema = z.int().min(1).max(10_000);

export const tunnelControlMessageSchema = z.discriminatedUnion("type", [
  /** Half-close: the sender has no more data, and the other direction stays open. */
  z.object({ type: z.literal("end") }),
  z.object({ type: z.literal("resize"), rows: terminalDimensionSchema, columns: terminalDimensionSchema }),
  z.object({ type: z.literal("exit"), exit_code: z.int() }),
]);

export type TunnelControlMessage = z.output<typeof tunnelControlMessageSchema>;
