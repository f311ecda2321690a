import { fileURLToPath } from "node:url";

/** Returns the absolute path of a build output, such as a bundle or a shell script. `name` is relative to `dist/`. */
export function getAssetPath(name: string): string {
  return fileURLToPath(new URL(`../${name}`, import.meta.url));
}
