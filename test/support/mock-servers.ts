/** Mock servers in containers. Each belongs to one test file, so that the file can assert on all traffic it received. */
import { ContainerProgram } from "./container-program.ts";
import { listDockerObjects, runDocker } from "./docker.ts";
import { LAB } from "./lab.ts";
import { type EnvOverrides, runOrThrow, runProcess } from "./processes.ts";
import type { HostMethods } from "./programs/host.ts";
import type { RegistryMethods } from "./programs/registry.ts";
import type { ResolverMethods } from "./programs/resolver.ts";

export type MockHost = ContainerProgram<HostMethods>;
export type MockResolver = ContainerProgram<ResolverMethods>;

/** `openssl` arguments that print a private key and a self-signed certificate. */
const SELF_SIGNED_CERTIFICATE_ARGS =
  "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout -".split(" ");

/** Starts a host that responds with `name` and records its traffic. `flags` are passed to `docker run`. */
export async function startMockHost(name: string, flags: string[] = [], env: EnvOverrides = {}): Promise<MockHost> {
  const [host, pem] = await Promise.all([
    ContainerProgram.start<HostMethods>("host", flags, env),
    runOrThrow("openssl", SELF_SIGNED_CERTIFICATE_ARGS),
  ]);
  await host.call("start", name, pem);
  return host;
}

/** Starts a DNS server that records its queries. It has no records until `setRecords` is called. */
export async function startMockResolver(env: EnvOverrides = {}): Promise<MockResolver> {
  const resolver = await ContainerProgram.start<ResolverMethods>("resolver", [], env);
  await resolver.call("start");
  return resolver;
}

/**
 * Starts an image registry that requires `credentials` (`USER:PASSWORD`) and serves busybox under any name. It listens
 * on the engine's loopback interface, from which Docker pulls without TLS.
 */
export async function startMockRegistry(credentials: string) {
  const exportLayerCommand = "tar c bin tmp etc/passwd | base64";
  const [registry, layerBase64] = await Promise.all([
    ContainerProgram.start<RegistryMethods>("registry", ["--network", "host"]),
    runDocker(["run", "--rm", "--network", "none", LAB.busyboxImage, "sh", "-c", exportLayerCommand]),
  ]);
  const host = await registry.call("start", credentials, layerBase64);
  return {
    host,
    /** Stops the registry and removes the images that were pulled from it. */
    async stop(): Promise<void> {
      await registry.stop();
      const pulledImages = await listDockerObjects(["images", "--format", "{{.Repository}}:{{.Tag}}", `${host}/*`]);
      if (pulledImages.length > 0) await runProcess("docker", ["rmi", "-f", ...pulledImages]);
    },
  };
}
