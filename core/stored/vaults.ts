/** Stored formats of the credentials in a vault. */
import { z } from "zod";
import { stringListSchema } from "./common.ts";
import { StoredFormat } from "./format.ts";

/** Empty once the credential is archived. */
export const credentialValueFormat = new StoredFormat("credential value", z.string());

/** The hosts to which a credential may be sent. */
export const credentialNetworkingFormat = new StoredFormat(
  "credential networking",
  z.discriminatedUnion("type", [
    z.strictObject({ type: z.literal("unrestricted") }),
    z.strictObject({ type: z.literal("limited"), allowed_hosts: stringListSchema }),
  ]),
);
