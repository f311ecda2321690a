// Git's smart HTTP protocol, read-only, through its own CGI program.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";

const token = readFileSync("/lab/secrets/git-token", "utf8");

function readPassword(request) {
  const encoded = /^basic (.*)$/i.exec(request.headers.authorization)?.[1] ?? "";
  return /:(.*)/.exec(Buffer.from(encoded, "base64").toString())?.[1];
}

export async function serveGit(root, url, request, response) {
  if (url.pathname.startsWith("/private.git/") && readPassword(request) !== token) {
    return response.writeHead(401, { "www-authenticate": 'Basic realm="lab"' }).end();
  }
  const { stdout } = spawnSync("git", ["http-backend"], {
    input: await buffer(request),
    env: {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: root,
      GIT_HTTP_EXPORT_ALL: "1",
      GIT_PROTOCOL: request.headers["git-protocol"],
      REQUEST_METHOD: request.method,
      PATH_INFO: url.pathname,
      QUERY_STRING: url.search.slice(1),
      CONTENT_TYPE: request.headers["content-type"],
      HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
    },
  });
  const headersEnd = stdout.indexOf("\r\n\r\n");
  const lines = stdout.toString("latin1", 0, headersEnd).split("\r\n");
  const { Status = "200", ...headers } = Object.fromEntries(lines.map((line) => line.split(": ")));
  return response.writeHead(Number.parseInt(Status, 10), headers).end(stdout.subarray(headersEnd + 4));
}
