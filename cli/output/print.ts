/** Writes to stdout and stderr. */
import { once } from "node:events";

/** The `--json` option. */
export interface JsonOption {
  json?: boolean | undefined;
}

/**
 * Replaces control characters other than newline and tab with visible ones, so that output from a sandbox cannot send
 * escape sequences to the user's terminal.
 */
export const stripControlCharacters = (text: string) =>
  text.replace(/\r(?=\n)/g, "").replace(/[^\P{Cc}\n\t]/gu, (character) => (character === "\r" ? "\\r" : "·"));

/** Prints a line to stdout. */
export const printLine = (text: string) => void process.stdout.write(`${text}\n`);

/** Prints indented JSON to stdout. */
export const printJson = (value: unknown) => printLine(JSON.stringify(value, null, 2));

/** Prints `berth: text` to stderr. */
export const printWarning = (text: string) => void process.stderr.write(`berth: ${stripControlCharacters(text)}\n`);

/** Writes `chunk` and, if the stream's buffer is full, waits until it has drained. */
export async function writeWithBackpressure(stream: NodeJS.WriteStream, chunk: string | Uint8Array): Promise<void> {
  if (!stream.write(chunk)) await once(stream, "drain");
}
