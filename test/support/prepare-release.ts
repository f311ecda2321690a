/**
 * `node test/support/prepare-release.ts [COMMIT]`: builds a released version into the cache directory, unless it is
 * cached, and prints the path of its `berth` command. Run it from the repository root.
 */
import { prepareRelease } from "./release-build.ts";

console.log(await prepareRelease(process.argv[2]));
