import { once } from "node:events";
import { readFileSync } from "node:fs";
import {
  type ClientHttp2Session,
  connect,
  constants,
  createSecureServer,
  type IncomingHttpHeaders,
  type ServerHttp2Stream,
} from "node:http2";
import type { AddressInfo } from "node:net";
import type { TLSSocket } from "node:tls";
import type { CertificatePaths } from "../../support/certificates.ts";

const GRPC_UNAUTHENTICATED = 16;

export interface ProxiedCall {
  method: string | undefined;
  /** The common name in the client's certificate. */
  clientName: unknown;
  namespace: unknown;
}

/** Forwards one gRPC call, including the response's trailers, which carry its status. */
function forwardCall(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, upstream: ClientHttp2Session): void {
  const upstreamStream = upstream.request({ ...headers, ":scheme": "http" }).on("error", () => stream.destroy());
  let trailers = {};
  upstreamStream.on("trailers", (receivedTrailers) => (trailers = receivedTrailers));
  upstreamStream.on("response", (responseHeaders, flags) => {
    if (stream.destroyed) return;
    const endStream = Boolean(flags & constants.NGHTTP2_FLAG_END_STREAM);
    stream.respond(responseHeaders, { endStream, waitForTrailers: !endStream });
    if (!endStream) upstreamStream.pipe(stream).on("wantTrailers", () => stream.sendTrailers(trailers));
  });
  stream.on("close", () => upstreamStream.close(constants.NGHTTP2_CANCEL)).pipe(upstreamStream);
}

/**
 * Starts a proxy to the shared Temporal server that authenticates like a hosted service: it requires a client
 * certificate that `authority` issued, and `apiKey` as a bearer token. `calls` lists the calls that it forwarded.
 */
export async function startTemporalTlsProxy(identity: CertificatePaths, authority: CertificatePaths, apiKey: string) {
  const calls: ProxiedCall[] = [];
  const upstream = connect(`http://${process.env.TEMPORAL_ADDRESS}`).on("error", () => {});
  const [cert, key, ca] = [identity.cert, identity.key, authority.cert].map((path) => readFileSync(path));
  const server = createSecureServer({ cert, key, ca, requestCert: true }).on("stream", (stream, headers) => {
    // A stream is reset when a test kills its client.
    stream.on("error", () => {});
    if (headers.authorization !== `Bearer ${apiKey}`) {
      const status = { "grpc-status": GRPC_UNAUTHENTICATED, "grpc-message": "invalid API key" };
      return stream.respond({ "content-type": "application/grpc", ...status }, { endStream: true });
    }
    calls.push({
      method: headers[":path"]?.split("/").at(-1),
      clientName: (stream.session?.socket as TLSSocket | undefined)?.getPeerCertificate().subject.CN,
      namespace: headers["temporal-namespace"],
    });
    forwardCall(stream, headers, upstream);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    calls,
    stop(): void {
      upstream.destroy();
      server.close();
    },
  };
}
