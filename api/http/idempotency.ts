import { z } from "zod";
import { createLineSchema } from "../../core/schemas/fields.ts";
import { validateInput } from "../../core/validation/validate.ts";
import { computeKeyedHash } from "../../platform/crypto.ts";
import type { RouteContext } from "./route.ts";

export const idempotencyHeaderSchema = z.object({ "Idempotency-Key": createLineSchema(256).optional() });

/**
 * Returns the request's `Idempotency-Key` and a hash of its body, or null if the header is absent. The hash is keyed,
 * so it reveals nothing about confidential values in the body.
 */
export function parseIdempotencyKey({ store, request }: RouteContext): { key: string; hash: string } | null {
  const { "Idempotency-Key": key } = validateInput(idempotencyHeaderSchema, {
    "Idempotency-Key": request.headers["idempotency-key"],
  });
  return key ? { key, hash: computeKeyedHash(store.hashKey, request.body) } : null;
}
