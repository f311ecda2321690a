/** Stops the server that `global-setup.ts` started. */
export default async function stopSharedTemporalServer(): Promise<void> {
  await globalThis.sharedTemporalServer?.destroy();
}
