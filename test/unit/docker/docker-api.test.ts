import { once } from "node:events";
import { createServer } from "node:http";
import Docker from "dockerode";
import { DisconnectedError } from "../../../core/errors.ts";
import { removeContainer } from "../../../sandbox/providers/docker/containers.ts";
import { callDocker } from "../../../sandbox/providers/docker/docker-api.ts";

async function startMockEngine(handleRequest) {
  const server = createServer(handleRequest);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  return { server, docker: new Docker({ protocol: "http", host: "127.0.0.1", port, socketPath: undefined }) };
}

/** Responds to each request with the next `[statusCode, message]`, which it removes from `responses`. */
const createResponder = (responses) => (_, response) => {
  const [statusCode, message] = responses.shift();
  response.writeHead(statusCode).end(JSON.stringify({ message }));
};

test("rejects an aborted call whose response was truncated", async () => {
  const abortController = new AbortController();
  const { server, docker } = await startMockEngine((_, response) =>
    response.writeHead(200).write("{", () => response.destroy()),
  );
  const errorPromise = callDocker(
    (abortSignal) => docker.getContainer("a").inspect({ abortSignal }),
    abortController.signal,
  ).catch((error) => error);
  const [, response] = await once(server, "request");
  await once(response, "close");
  await once(server.close(), "close");
  setImmediate(() => abortController.abort());
  expect(await errorPromise).toBeInstanceOf(DisconnectedError);
});

test("retries a removal until a concurrent removal has finished", async () => {
  const inProgress = [409, "removal of container a is already in progress"];
  const responses = [inProgress, inProgress, [404, "No such container: a"]];
  const { server, docker } = await startMockEngine(createResponder(responses));
  await using _server = server;
  await removeContainer(docker, "a");
  expect(responses).toEqual([]);
});

test("does not retry a removal that fails for another reason", async () => {
  const { server, docker } = await startMockEngine(createResponder([[500, "device or resource busy"], [204]]));
  await using _server = server;
  await expect(removeContainer(docker, "a")).rejects.toMatchObject({
    statusCode: 500,
    message: "device or resource busy",
  });
});
