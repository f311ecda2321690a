// The package registries are directories of static files.
import { readFileSync, statSync } from "node:fs";
import { extname, join } from "node:path";

const CONTENT_TYPES = { ".html": "text/html", ".json": "application/json" };

export function serveFile(root, url, request, response) {
  const path = join(root, join("/", decodeURIComponent(url.pathname)));
  const file = [path, join(path, "index.html"), join(path, "index.json")].find((candidate) =>
    statSync(candidate, { throwIfNoEntry: false })?.isFile(),
  );
  if (!file) return response.writeHead(404).end("not found\n");

  let body = readFileSync(file);
  if (extname(file) === ".json") {
    // Links keep the scheme that the client chose.
    const origin = `${request.socket.encrypted ? "https" : "http"}://${request.headers.host}`;
    body = Buffer.from(body.toString().replaceAll("{{origin}}", origin));
  }
  const contentType = CONTENT_TYPES[extname(file)] ?? "application/octet-stream";
  return response.writeHead(200, { "content-type": contentType, "content-length": body.length }).end(body);
}
