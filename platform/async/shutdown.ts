/** `isStopping` is set when shutdown begins. The process then fails its readiness probe but still serves requests. */
export const lifecycle = { isStopping: false };

/** Waits until `operation` settles or `deadline` aborts. Never rejects. */
export async function waitUntilSettled(operation: Promise<unknown>, deadline: AbortSignal): Promise<void> {
  if (deadline.aborted) return;
  const { promise, resolve } = Promise.withResolvers<unknown>();
  deadline.addEventListener("abort", resolve);
  operation.then(resolve, resolve);
  await promise;
  deadline.removeEventListener("abort", resolve);
}
