import { MiB } from "../../core/limits.ts";
import { SecretMasker } from "../../core/masking/secret-masker.ts";
import type { OutputChunk, OutputSink } from "./run.ts";

/** Far longer than any secret. Only a continuous sequence of overlapping secrets makes the masker withhold this much. */
const MAX_WITHHELD_BYTES = MiB;

/** The masked text of the raw stream's bytes from offset `from` to `to`, of which the first `dropped` were lost. */
export interface MaskedChunk {
  text: string;
  from: number;
  to: number;
  dropped: number;
}

/** Stores a masked chunk, and returns the offset to read from next. */
type MaskedChunkHandler = (chunk: MaskedChunk) => Promise<number> | number;

/** Masks `secrets` in a stream and passes the result to `onChunk`. A secret is never split between two chunks. */
export class MaskingSink implements OutputSink {
  offset: number;
  readonly #masker: SecretMasker;
  readonly #onChunk: MaskedChunkHandler;

  constructor(secrets: readonly string[], offset: number, onChunk: MaskedChunkHandler) {
    this.offset = offset;
    this.#masker = new SecretMasker(secrets.map((secret) => Buffer.from(secret).toString("latin1")));
    this.#onChunk = onChunk;
  }

  async write(chunk: OutputChunk): Promise<void> {
    const dropped = chunk.offset - this.offset;
    const maskText = (isLast: boolean) => this.#masker.maskChunk(chunk.text, { last: isLast, afterGap: dropped > 0 });
    let masked = maskText(chunk.isLast);
    if (chunk.text.length - masked.consumed > MAX_WITHHELD_BYTES) masked = maskText(true);
    const { text, consumed } = masked;
    if (consumed === 0) return;
    this.offset = await this.#onChunk({ text, from: this.offset, to: chunk.offset + consumed, dropped });
  }
}
