/** The exit codes that docs/cli.md documents. */
export const EXIT_CODES = {
  ok: 0,
  failed: 1,
  usage: 2,
  uncertain: 3,
  unreachable: 4,
  timedOut: 124,
  interrupted: 130,
  brokenPipe: 141,
} as const;
