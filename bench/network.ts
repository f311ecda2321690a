/** Compares the gateway's throughput with that of a plain container on the engine's bridge. */
import { runDocker } from "../test/support/docker.ts";
import { LAB } from "../test/support/lab.ts";
import { startMockHost } from "../test/support/mock-servers.ts";
import type { BenchmarkEnvironment } from "./environment.ts";
import { getMedian } from "./statistics.ts";

/** The minimum fraction of the bridge's throughput for each network policy. */
const TARGETS = { unrestricted: 0.8, limited: 0.5 };

const ITERATIONS = 7;
const TRANSFER_MIB = 1024;

/** Returns curl's arguments for each direction. They use plain HTTP, because the cost of TLS would hide the gateway's. */
const buildTransferCommands = (address: string) => ({
  download: `-w '%{size_download} %{time_total}' 'http://${address}/download?mib=${TRANSFER_MIB}'`,
  upload: `-w '%{size_upload} %{time_total}' -T /tmp/zeros http://${address}/upload`,
});

/** Returns the throughput of one transfer in MiB/s, as timed by curl. */
async function measureTransfer(container: string, transfer: string): Promise<number> {
  const output = await runDocker(["exec", container, "sh", "-c", `curl -sSf -o /dev/null ${transfer}`]);
  const [bytes, seconds = 0] = output.split(" ").map(Number);
  if (bytes !== TRANSFER_MIB * 2 ** 20) throw new Error(`Transferred ${bytes} bytes instead of ${TRANSFER_MIB} MiB.`);
  return TRANSFER_MIB / seconds;
}

/** Measures each container in every iteration, in rotating order, after one warm-up iteration. */
async function measureThroughput(containers: Record<string, string>, transfer: string): Promise<Map<string, number[]>> {
  const entries = Object.entries(containers);
  const speeds = new Map(entries.map(([name]) => [name, [] as number[]]));
  for (let iteration = 0; iteration <= ITERATIONS; iteration++) {
    const first = iteration % entries.length;
    for (const [name, container] of [...entries.slice(first), ...entries.slice(0, first)]) {
      const speed = await measureTransfer(container, transfer);
      if (iteration > 0) speeds.get(name)?.push(speed);
    }
  }
  return speeds;
}

function printThroughput(direction: string, speeds: Map<string, number[]>): void {
  const bridge = getMedian(speeds.get("bridge") ?? []);
  for (const [name, all] of speeds) {
    const [ratio, target] = [getMedian(all) / bridge, TARGETS[name as keyof typeof TARGETS]];
    const range = `(${Math.round(Math.min(...all))} to ${Math.round(Math.max(...all))})`;
    const result = target
      ? `${(ratio * 100).toFixed(1)}% of the bridge; ${ratio >= target ? "meets" : "MISSES"} ${target * 100}%`
      : "";
    console.log(
      direction.padEnd(9),
      name.padEnd(13),
      `${getMedian(all).toFixed(0).padStart(6)} MiB/s`,
      range.padEnd(16),
      result,
    );
  }
}

export async function benchmarkNetwork(environment: BenchmarkEnvironment): Promise<void> {
  const host = await startMockHost("bench");
  const bridge = await runDocker(["run", "--detach", LAB.image, "sleep", "infinity"]);
  try {
    const berth = await environment.startBerth({ BERTH_ALLOWED_PRIVATE_HOSTS: host.address });
    const startSandboxWithPolicy = async (networking: object) =>
      (await berth.createReadySession({ config: { networking } })).sandbox?.id ?? "";
    const containers = {
      bridge,
      unrestricted: await startSandboxWithPolicy({ type: "unrestricted" }),
      limited: await startSandboxWithPolicy({ type: "limited", allowed_hosts: [host.address] }),
    };
    for (const container of Object.values(containers)) {
      await runDocker(["exec", container, "truncate", "-s", `${TRANSFER_MIB}M`, "/tmp/zeros"]);
    }
    console.log(`\nMedians of ${ITERATIONS} transfers of ${TRANSFER_MIB} MiB`);
    for (const [direction, transfer] of Object.entries(buildTransferCommands(host.address))) {
      printThroughput(direction, await measureThroughput(containers, transfer));
    }
  } finally {
    await Promise.all([host.stop(), runDocker(["rm", "--force", bridge])]);
  }
}
