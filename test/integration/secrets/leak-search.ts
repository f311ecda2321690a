/** Reads the locations to which a secret could leak, and searches their contents. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { listDockerObjects, runDocker } from "../../support/docker.ts";
import type { Installation } from "../../support/installation.ts";
import { runTemporalCli, type TemporalServer } from "../../support/temporal.ts";

/** Returns the raw bytes of every file under `directory`, which include SQLite's free pages and write-ahead log. */
function readFilesRecursively(directory: string): string {
  const files = readdirSync(directory, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), "latin1")).join("\n");
}

const joinOutputs = async (outputs: Promise<string>[]) => (await Promise.all(outputs)).join("\n");

const buildLabelFilter = (berth: Installation) => ["--filter", `label=berth.installation=${berth.id}`];

/** Returns the command lines of the processes in the installation's running containers. */
export async function readProcessLists(berth: Installation): Promise<string> {
  const containerIds = await listDockerObjects(["ps", "-q", ...buildLabelFilter(berth)]);
  return joinOutputs(containerIds.map((id) => runDocker(["top", id, "-eww", "-o", "pid,args"])));
}

/** Returns the contents of each location that retains data after a command exits, keyed by the location's name. */
export async function readPersistentLocations(berth: Installation, temporal: TemporalServer) {
  const labelFilter = buildLabelFilter(berth);
  const containerIds = await listDockerObjects(["ps", "-aq", ...labelFilter]);
  const imageIds = [...new Set(await listDockerObjects(["inspect", "--format", "{{.Image}}", ...containerIds]))];
  const sessions = berth.query<{ id: string }>("select id from sessions");
  const fetchHistory = (sessionId: string) =>
    runTemporalCli(["workflow", "show", "--workflow-id", sessionId, "--output", "json"], temporal.address);
  const gatewayId = await runDocker(["ps", "-q", ...labelFilter, "--filter", "label=berth.role=gateway"]);
  return {
    "workflow histories": await joinOutputs(sessions.map(({ id }) => fetchHistory(id))),
    "Temporal's database": readFilesRecursively(temporal.rootDir),
    "the database and blobs": readFilesRecursively(berth.dataDir),
    logs: [berth.api.output, berth.worker.output, temporal.output, await runDocker(["logs", gatewayId])].join("\n"),
    "container metadata": await runDocker(["inspect", ...containerIds]),
    "image metadata": await joinOutputs(
      imageIds.flatMap((id) => [runDocker(["image", "inspect", id]), runDocker(["history", "--no-trunc", id])]),
    ),
  };
}

/** Returns true if `text` contains `value` as plaintext, in hexadecimal, or in base64 at any of the three alignments. */
export function containsEncodedValue(text: string, value: string): boolean {
  const base64Encodings = [0, 1, 2].map((offset) => btoa(value.slice(offset)).slice(0, -4));
  return [value, Buffer.from(value).toString("hex"), ...base64Encodings].some((encoding) => text.includes(encoding));
}
