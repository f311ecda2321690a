import { Writable } from "node:stream";
import { styleText } from "node:util";
import type { createLogUpdate } from "log-update";
import { stripControlCharacters } from "./print.ts";

const FRAME_INTERVAL_MS = 100;
const DEFAULT_ROW_COUNT = 24;
const DISABLE_AUTO_WRAP = "\x1b[?7l";
const ENABLE_AUTO_WRAP = "\x1b[?7h";

/** The colour of the status symbol at the start of a line. */
const COLOR_BY_SYMBOL: Record<string, "green" | "red" | "yellow" | "cyan"> = {
  "✓": "green",
  "✗": "red",
  "?": "yellow",
  "▶": "cyan",
};

/** Matches a pending step or a line of a log tail. */
const DIMMED_LINE_PATTERN = /^(○| {2}│)/;

type FrameRenderer = ReturnType<typeof createLogUpdate>;

/**
 * Creates a `log-update` renderer whose lines the terminal truncates, so that each takes exactly one row. On `terminal`
 * itself, `log-update` would wrap long lines, and would draw nothing if the terminal reports its size as 0.
 */
async function createFrameRenderer(terminal: NodeJS.WriteStream): Promise<FrameRenderer> {
  // Imported on demand, so that non-interactive commands start faster.
  const { createLogUpdate } = await import("log-update");
  const truncatingStream = new Writable({
    write(chunk, _encoding, callback) {
      terminal.write(DISABLE_AUTO_WRAP + chunk + ENABLE_AUTO_WRAP);
      callback();
    },
  });
  return createLogUpdate(truncatingStream, { showCursor: true, defaultWidth: Infinity, defaultHeight: Infinity });
}

/** Prints permanent lines and, on a terminal, live lines below them that are redrawn periodically. */
export class Screen {
  /** True if the stream is a terminal that supports cursor movement. */
  readonly isInteractive: boolean;
  readonly #stream: NodeJS.WriteStream;
  #liveRegion: { getLines: () => string[]; renderer: FrameRenderer } | undefined;

  constructor(stream: NodeJS.WriteStream) {
    this.#stream = stream;
    this.isInteractive = Boolean(stream.isTTY) && process.env.TERM !== "dumb";
  }

  get rowCount(): number {
    return this.#stream.rows || DEFAULT_ROW_COUNT;
  }

  /** Prints a permanent line above the live lines. */
  printLine(text: string): void {
    // Not the renderer's `persist`, which would truncate the line.
    this.#liveRegion?.renderer.clear();
    this.#stream.write(`${this.#styleLine(text)}\n`);
    this.#drawLiveLines();
  }

  /**
   * Displays the result of `getLines` while `operation` runs, and then erases it. Displays nothing unless interactive.
   */
  async withLiveLines<Result>(getLines: () => string[], operation: () => Promise<Result>): Promise<Result> {
    if (!this.isInteractive) return operation();
    const renderer = await createFrameRenderer(this.#stream);
    this.#liveRegion = { getLines, renderer };
    using _frameTimer = setInterval(() => this.#drawLiveLines(), FRAME_INTERVAL_MS);
    try {
      return await operation();
    } finally {
      renderer.clear();
      this.#liveRegion = undefined;
    }
  }

  #drawLiveLines(): void {
    if (!this.#liveRegion) return;
    const { getLines, renderer } = this.#liveRegion;
    // The cursor takes the last row. A line that has scrolled off the screen could not be erased.
    const lines = getLines().slice(0, this.rowCount - 1);
    if (lines.length === 0) renderer.clear();
    else renderer(lines.map((line) => this.#styleLine(line)).join("\n"));
  }

  #styleLine(line: string): string {
    const text = stripControlCharacters(line);
    if (!this.isInteractive) return text;
    const options = { stream: this.#stream };
    const symbol = text.charAt(0);
    const color = COLOR_BY_SYMBOL[symbol];
    if (color) return styleText(color, symbol, options) + text.slice(1);
    return DIMMED_LINE_PATTERN.test(text) ? styleText("dim", text, options) : text;
  }
}
