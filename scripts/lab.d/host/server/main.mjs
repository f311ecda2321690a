// A test host: DNS, and the same sites over HTTP and HTTPS.
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { serveDns } from "./dns.mjs";
import { serveFile } from "./files.mjs";
import { serveGit } from "./git.mjs";
import { serveWeb } from "./web.mjs";

function routeRequest(request, response) {
  const site = /^([a-z]+)\.lab\.test\.?(:\d+)?$/.exec(request.headers.host?.toLowerCase())?.[1];
  const root = `/srv/${site}`;
  const url = new URL(request.url, "http://lab.test");
  if (!site || !existsSync(root)) return serveWeb(url, response);
  if (/^\/[a-z]+\.git\//.test(url.pathname)) return serveGit(root, url, request, response);
  return serveFile(root, url, request, response);
}

async function handleRequest(request, response) {
  try {
    await routeRequest(request, response);
  } catch (error) {
    if (!response.headersSent) response.writeHead(500);
    response.end(`${error}\n`);
  }
}

const tlsOptions = {
  key: readFileSync("/lab/secrets/host.key"),
  cert: readFileSync("/lab/secrets/host.pem"),
};
const servers = [
  serveDns(process.env.FORBIDDEN_ADDRESS),
  http.createServer(handleRequest).listen(80),
  https.createServer(tlsOptions, handleRequest).listen(443),
];
await Promise.all(servers.map((server) => once(server, "listening")));
process.stdout.write("listening\n");
