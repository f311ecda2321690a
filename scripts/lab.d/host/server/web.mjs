// A greeting, a slow stream, and counters that record effects outside a sandbox.
const STREAM_INTERVAL_MS = 100;
const STREAM_LINE_COUNT = 600;

const hitCounts = new Map();

function streamLines(response) {
  let sentLineCount = 0;
  const timer = setInterval(() => {
    sentLineCount += 1;
    response.write(`drip ${sentLineCount}\n`);
    if (sentLineCount < STREAM_LINE_COUNT) return;
    clearInterval(timer);
    response.end();
  }, STREAM_INTERVAL_MS);
  response.on("close", () => clearInterval(timer));
}

export function serveWeb({ pathname }, response) {
  response.setHeader("content-type", "text/plain");
  if (pathname === "/") return response.end("hello from the lab\n");
  if (pathname === "/drip") return streamLines(response);

  const [, action, name] = /^\/(hits?)\/(.+)$/.exec(pathname) ?? [];
  if (!action) return response.writeHead(404).end("not found\n");
  if (action === "hit") hitCounts.set(name, (hitCounts.get(name) ?? 0) + 1);
  return response.end(`${hitCounts.get(name) ?? 0}\n`);
}
