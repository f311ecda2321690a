import { isUtf8 } from "node:buffer";
import { KiB } from "../../core/limits.ts";
import { type MaskedChunk, MaskingSink } from "./masking-sink.ts";
import type { OutputChunk, OutputSink } from "./run.ts";

/** Matches an incomplete UTF-8 sequence at the end of latin1 text. */
const INCOMPLETE_CHARACTER = /(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})$/;
/** An incomplete line that is longer than this is consumed without waiting for its end. */
const MAX_INCOMPLETE_LINE_BYTES = 64 * KiB;

/**
 * Retains the last `maxBytes` of a stream from `startOffset`, with `secrets` masked. Until the stream ends, it does not
 * consume a trailing incomplete UTF-8 character or, with `isLineBuffered`, a trailing incomplete line.
 */
export class OutputTail implements OutputSink {
  truncated = false;
  readonly #maxBytes: number;
  readonly #isLineBuffered: boolean;
  readonly #maskingSink: OutputSink;
  #retainedText = "";

  constructor(maxBytes: number, secrets: readonly string[], startOffset = 0, isLineBuffered = false) {
    this.#maxBytes = maxBytes;
    this.#isLineBuffered = isLineBuffered;
    this.#maskingSink = new MaskingSink(secrets, startOffset, (chunk) => this.#appendChunk(chunk));
  }

  get offset(): number {
    return this.#maskingSink.offset;
  }

  /** The retained output. If truncation split a character of UTF-8 text, that character's remaining bytes are omitted. */
  get bytes(): Buffer {
    const aligned = Buffer.from(this.#retainedText.replace(/^[\x80-\xbf]{1,3}/, ""), "latin1");
    return this.truncated && isUtf8(aligned) ? aligned : Buffer.from(this.#retainedText, "latin1");
  }

  write(chunk: OutputChunk): Promise<void> {
    const { text, isLast } = chunk;
    const length = isLast ? text.length : text.length - this.#getIncompleteSuffixLength(text);
    return this.#maskingSink.write({ ...chunk, text: text.slice(0, length) });
  }

  #getIncompleteSuffixLength(text: string): number {
    const lineLength = this.#isLineBuffered ? text.length - text.lastIndexOf("\n") - 1 : 0;
    if (lineLength > 0 && lineLength <= MAX_INCOMPLETE_LINE_BYTES) return lineLength;
    return INCOMPLETE_CHARACTER.exec(text.slice(-3))?.[0].length ?? 0;
  }

  #appendChunk({ text, to, dropped }: MaskedChunk): number {
    const combined = dropped > 0 ? text : this.#retainedText + text;
    this.#retainedText = combined.slice(Math.max(0, combined.length - this.#maxBytes));
    this.truncated ||= dropped > 0 || combined.length > this.#maxBytes;
    return to;
  }
}
