import { buffer, text } from "node:stream/consumers";
import { extract, type Header, pack } from "tar-stream";

export type TarEntry = Partial<Header> & { name: string; content?: string };

/** Creates a tar archive with exactly these entries. It does not validate them, so tests can build invalid archives. */
export function createTar(entries: TarEntry[]): Promise<Buffer> {
  const packer = pack();
  for (const { content = "", ...header } of entries) packer.entry(header, content);
  packer.finalize();
  return buffer(packer);
}

/** Returns the content of each regular file in `archive`, by path. */
export async function readTarFiles(archive: Buffer): Promise<Record<string, string>> {
  const files: Record<string, string> = {};
  const extractor = extract();
  extractor.end(archive);
  for await (const entry of extractor) {
    const content = await text(entry);
    if (entry.header.type === "file") files[entry.header.name] = content;
  }
  return files;
}
