/** A read-only image registry with basic authentication. Each repository has a distinct image, and all share one layer. */
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { gzipSync } from "node:zlib";
import { serveRpcMethods } from "./rpc.ts";

const MANIFEST_MEDIA_TYPE = "application/vnd.docker.distribution.manifest.v2+json";
const blobsByDigest = new Map<string, Buffer>();

const computeDigest = (bytes: Buffer) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;

/** Stores a blob and returns its descriptor. */
function storeBlob(mediaType: string, bytes: Buffer) {
  const digest = computeDigest(bytes);
  blobsByDigest.set(digest, bytes);
  return { mediaType, size: bytes.length, digest };
}

function buildManifest(imageName: string, layerTar: Buffer): Buffer {
  const imageConfig = {
    architecture: process.arch === "x64" ? "amd64" : process.arch,
    os: "linux",
    config: { Labels: { image: imageName } },
    rootfs: { type: "layers", diff_ids: [computeDigest(layerTar)] },
  };
  const config = storeBlob("application/vnd.docker.container.image.v1+json", Buffer.from(JSON.stringify(imageConfig)));
  const layers = [storeBlob("application/vnd.docker.image.rootfs.diff.tar.gzip", gzipSync(layerTar, { level: 0 }))];
  return Buffer.from(JSON.stringify({ schemaVersion: 2, mediaType: MANIFEST_MEDIA_TYPE, config, layers }));
}

const methods = {
  /** Starts the registry and returns its `HOST:PORT`. `credentials` is `USER:PASSWORD`; `layerBase64` is a tar archive. */
  async start(credentials: string, layerBase64: string) {
    const layerTar = Buffer.from(layerBase64, "base64");
    const server = createServer(({ url = "", headers }, response) => {
      response.setHeader("docker-distribution-api-version", "registry/2.0");
      if (headers.authorization !== `Basic ${btoa(credentials)}`) {
        response.writeHead(401, { "www-authenticate": 'Basic realm="test"', "content-type": "application/json" });
        return response.end(JSON.stringify({ errors: [{ code: "UNAUTHORIZED", message: "log in first" }] }));
      }
      const [, repository, kind, reference = ""] = /^\/v2\/(.+)\/(manifests|blobs)\/(.+)$/.exec(url) ?? [];
      const isManifest = kind === "manifests";
      const body = isManifest ? buildManifest(`${headers.host}/${repository}`, layerTar) : blobsByDigest.get(reference);
      if (!body) return response.writeHead(kind ? 404 : 200).end();
      return response
        .writeHead(200, {
          "content-type": isManifest ? MANIFEST_MEDIA_TYPE : "application/octet-stream",
          "content-length": body.length,
          "docker-content-digest": computeDigest(body),
        })
        .end(body);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    return `127.0.0.1:${(server.address() as AddressInfo).port}`;
  },
};

export type RegistryMethods = typeof methods;
serveRpcMethods(methods);
