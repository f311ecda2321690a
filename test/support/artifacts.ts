import { type ApiClient, type ApiResponse, requireOkBody } from "./api-client.ts";
import { createTar } from "./tar-archives.ts";

/** Uploads `archive` as an artifact and returns the response, whatever its status. */
export function uploadArtifactArchive(berth: ApiClient, archive: Buffer): Promise<ApiResponse> {
  const form = new FormData();
  form.set("file", new Blob([new Uint8Array(archive)]), "bundle.tar");
  return berth.request("POST", "artifacts", form);
}

/** Creates an artifact from a map of path to file content, and returns it. */
export async function createArtifact(berth: ApiClient, files: Record<string, string>): Promise<ApiResponse["body"]> {
  const archive = await createTar(Object.entries(files).map(([name, content]) => ({ name, content })));
  return requireOkBody(await uploadArtifactArchive(berth, archive), "POST artifacts");
}

/** Creates an artifact whose only file is `run.sh`. */
export function uploadScriptArtifact(berth: ApiClient, script: string): Promise<{ id: string }> {
  return createArtifact(berth, { "run.sh": script });
}
