export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;

const HOUR_SECONDS = 3600;
const DAY_SECONDS = 24 * HOUR_SECONDS;

/** Upper limits on requests. They are public: keep the API reference in sync. */
export const MAX = {
  bodyBytes: 16 * MiB,
  nestingDepth: 32,
  uploadBytes: 2 * GiB,
  commandBytes: 256 * KiB,
  /** The size of one argument or environment variable. Linux rejects 128 KiB (MAX_ARG_STRLEN). */
  argumentBytes: 120 * KiB,
  /** The total size of a session's environment variables, tokens and credentials. */
  confidentialBytes: 256 * KiB,
  credentialBytes: 32 * KiB,
  stdinBytes: 1 * MiB,
  outputBytes: 8 * MiB,
  listEntries: 1000,
  ports: 32,
  bundleBytes: 512 * MiB,
  bundleEntries: 20_000,
  /** Concurrent processes, tunnels and artifact runs, per session. */
  processes: 256,
  tunnels: 64,
  artifactRuns: 4,
  /** Concurrent builds per owner and host. */
  builds: 16,
  poolSize: 1000,
  pageSize: 1000,
  retries: 10,
  waitSeconds: HOUR_SECONDS,
  timeoutSeconds: DAY_SECONDS,
  ttlSeconds: 365 * DAY_SECONDS,
} as const;

/** The values of settings that a request omits. */
export const DEFAULT = {
  cwd: "/workspace",
  fileMode: 0o644,
  cpus: 2,
  memoryBytes: 4 * GiB,
  pids: 2048,
  /** Applies only on an engine that can enforce a disk limit. */
  diskBytes: 20 * GiB,
  stepTimeoutSeconds: 1800,
  readyTimeoutSeconds: 60,
  execTimeoutSeconds: 300,
  waitSeconds: 50,
  tokenTtlSeconds: HOUR_SECONDS,
  outputBytes: 1 * MiB,
  pageSize: 20,
  ttlSeconds: DAY_SECONDS,
  cacheTtlSeconds: DAY_SECONDS,
} as const;

/** A host or worker whose last heartbeat is older than this is offline, and is assigned no new work. */
export const HEARTBEAT_TIMEOUT_SECONDS = 10;

/** How long a failed session's sandbox is retained, so that the caller can inspect it or resolve the failure. */
export const FAILED_SANDBOX_RETENTION_MS = HOUR_SECONDS * 1000;
