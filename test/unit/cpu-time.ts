/**
 * Returns the CPU time that `callback` uses, in milliseconds. Unlike wall-clock time, it excludes waiting for a busy
 * CPU.
 */
export function measureCpuMs(callback: () => unknown): number {
  const startUsage = process.cpuUsage();
  callback();
  const { user, system } = process.cpuUsage(startUsage);
  return (user + system) / 1000;
}
